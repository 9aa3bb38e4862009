# A Kolmogorov-Arnold network: each edge is a trained sum of Chebyshev polynomials.
_target_: pinnsweep.nets.kan.KAN
degree: 3
