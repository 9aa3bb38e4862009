"""Reads the keys of a problem file into a model."""
