# An inverse problem: the diffusivity of the rod in heat.yaml, from three noisy thermometers.
# Source: synthetic readings of the closed form, which is also the reference.
domain:
  x: [0, 1]
  t: [0, 1]
unknowns:
  a:
    start: 1
    positive: true
equations:
  heat: u_t = a*u_xx
conditions:
  ends: u = 0 on boundary
  start: u = sin(pi*x) at t = 0
data:
  thermometers: heat_inverse.csv
exact:
  u: exp(-0.4*pi^2*t)*sin(pi*x)
  a: 0.4
