# A quarter of a steel plate with a round hole, pulled along x.
constants:
  E: 210e9
  nu: 0.3
  mu: E/(2*(1 + nu))
  lambda: E*nu/(1 - nu^2)           # plane stress; for plane strain, E*nu/((1 + nu)*(1 - 2*nu))
domain: {x: [0, 0.1], y: [0, 0.05]}
region:
  hole: x^2 + y^2 >= 0.01^2
fields: [u, v]
define:
  U: [u, v]
  S: 2*mu*sym(grad(U)) + lambda*div(U)*identity()
  mises: sqrt(S[x, x]^2 - S[x, x]*S[y, y] + S[y, y]^2 + 3*S[x, y]^2)
equations:
  balance: div(S) = 0               # with a body force, div(S) + [0, -rho*g] = 0
conditions:                         # every edge needs two, even a free one
  left: u = 0 at x = 0              # the planes of symmetry
  left_slides: S[x, y] = 0 at x = 0
  bottom: v = 0 at y = 0
  bottom_slides: S[x, y] = 0 at y = 0
  pulled: dot(S, normal()) = [1e7, 0] at x = 0.1
  top: dot(S, normal()) = 0 at y = 0.05
  rim: dot(S, normal()) = 0 on hole
quantities:
  peak: max(mises)
  reaction: integral(S[x, x]) at x = 0
exact: {reaction: 1e7*0.05}         # what is known only scores the runs
