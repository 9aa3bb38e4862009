"""Quadrature on cut cells: a box is split along edges into smooth pieces with Gauss rules.

Tests are taken apart into smooth level functions. Their zeros are in closed form up to degree two,
and are otherwise found by interval arithmetic, so nothing is too narrow to find. A plane is cut
into trapezoids between monotone arcs, and a solid into slices. Edges closer than 1e-12 of the
largest coordinate count as one.

The divergence theorem holds to 1e-10 in a plane and 1e-7 in three coordinates, but only to about
1e-3 on an edge that a table or a solid of free form gives.
"""
