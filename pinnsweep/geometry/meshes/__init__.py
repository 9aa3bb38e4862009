"""From the cells of a mesh file to the smooth boundary that they stand for."""
