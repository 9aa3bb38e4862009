"""Error bars from the Laplace approximation of the posterior."""
