# Water flows over a backward step in a channel of 2 mm, at a Reynolds number of 100.
constants: {rho: 1000, mu: 1e-3, h: 1e-3, speed: 0.1}
domain: {x: [-2*h, 12*h], y: [-h, h]}
region:
  step: x >= 0 or y >= 0
fields: [u, v, p]
define:
  U: [u, v]
equations:
  momentum: rho*dot(grad(U), U) + grad(p) = mu*laplacian(U)
  mass: div(U) = 0
conditions:
  inflow: U = [4*speed*y*(h - y)/h^2, 0] at x = -2*h
  walls: U = 0 on boundary if -2*h < x < 12*h
  outflow: mu*dot(grad(U), normal()) = p*normal() at x = 12*h
