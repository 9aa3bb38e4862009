"""The numbers that users want of a solution: values at points, integrals and peaks.

`reading` parses the key `quantities`, or `predict --quantity`, into a `quantity` whose parts are
`integrals` and `peaks`. It is evaluated on `fields`, which any kind of solution provides.
`settling` estimates its error from its convergence under refinement. Nothing here reads `exact`.
"""
