"""Quadrature on cut cells: a box is split along edges into smooth pieces with Gauss rules."""
