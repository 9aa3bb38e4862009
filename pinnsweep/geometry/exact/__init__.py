"""Cuts a box along the edges of shapes and tests into smooth pieces, each with a Gauss rule."""
