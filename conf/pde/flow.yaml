# Steady, incompressible flow of oil past a ball in a pipe.
constants: {rho: 900, mu: 0.1, R: 0.01, L: 0.06, speed: 0.05}
frame: axisymmetric                 # leave it out for a plane flow in x and y
domain: {z: [0, L], r: [0, R]}
region:
  ball: r^2 + (z - 0.025)^2 >= 0.004^2
fields: [w, u, p]
define:
  U: [w, u]                         # in the order of the domain
  S: 2*mu*sym(grad(U)) - p*identity()
equations:
  momentum: rho*dot(grad(U), U) + grad(p) = mu*laplacian(U)
  mass: div(U) = 0
conditions:
  inflow: U = [2*speed*(1 - r^2/R^2), 0] at z = 0
  pipe: U = 0 at r = R
  stuck: U = 0 on ball
  axis: u = 0 at r = 0
  smooth: w_r = 0 at r = 0
  outflow: mu*U_z = p*normal() at z = L
quantities:                         # integrals have the frame's measure, here 2*pi*r
  drag: -integral(dot(S, normal())[z], ball)
  volume_flow: integral(w) at z = L
exact: {volume_flow: speed*pi*R^2}  # what is known only scores the runs
