"""Local networks: a shallow network with a fixed hidden layer on each subdomain, fitted together.

The literature calls the family the random feature method (Chen, Chi, E and Yang 2022) and locELM
(Dong and Li 2021). The balance rows, the factorisation on traces and the refinement are ours.

In the order that data flows: `equations` differentiates a problem's terms. `partition` cuts its
domain into boxes, and `subdomains` gives each a basis of `features`. On a `mesh` of those,
`patches` and `faces` place the rows, which `system` assembles and `factor` solves. `newton`
repeats that for a nonlinear problem. `refinement` splits boxes, as `steady` or `marching` decides.
"""
