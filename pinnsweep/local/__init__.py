"""Local networks: a shallow network with a fixed hidden layer on each subdomain, fitted together.

The literature calls the family the random feature method (Chen, Chi, E and Yang 2022) and locELM
(Dong and Li 2021). The balance rows, the factorisation on traces and the refinement are ours.

In the order that data flows: `equations` differentiates a problem's terms. `first_grid` cuts its
domain into the boxes of a `partition`, and `subdomains` gives each a basis of `features`. On a
`mesh` of those, `patches` and `faces` place the rows, and `batches` and `jumps` evaluate them. A
`system` writes their Jacobian into the blocks of a `layout`, which `factor` solves in the order of
a `pattern`. `newton` repeats that for a nonlinear problem. `refinement` and `grading` split boxes,
as `steady` or `marching` decides.
"""
