# An L-shaped steel bracket in millimetres and megapascals, with a fillet and a hole.
constants: {E: 210e3, nu: 0.3, lambda: E*nu/(1 - nu^2), mu: E/(2*(1 + nu))}
domain: {x: [0, 120], y: [0, 80]}
region:
  outline: x <= 30 or y <= 25 or (x <= 38 and y <= 33 and (x - 38)^2 + (y - 33)^2 >= 8^2)
  hole: (x - 95)^2 + (y - 12)^2 >= 5^2
fields: [u, v]
define:
  U: [u, v]
  S: 2*mu*sym(grad(U)) + lambda*div(U)*identity()
equations:
  balance: div(S) = 0
conditions:
  held: U = 0 at y = 80
  loaded: dot(S, normal()) = [0, -4] at x = 120
  free: dot(S, normal()) = 0 on boundary if y < 80 and x < 120
