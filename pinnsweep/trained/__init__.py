"""A stored run, put to use in the problem's own units."""
