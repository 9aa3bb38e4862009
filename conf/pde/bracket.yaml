# A steel bracket in plane stress, held by two bolts and pulled down by a pin.
constants: {E: 210e9, nu: 0.3, force: 1000, thickness: 0.005, radius: 0.006}
region:
  plate: {mesh: bracket.msh, unit: 1e-3}
fields: [u, v]
define:
  U: [u, v]
  S: E/(1 + nu)*(sym(grad(U)) + nu/(1 - nu)*div(U)*identity())
  mises: sqrt(S[x, x]^2 - S[x, x]*S[y, y] + S[y, y]^2 + 3*S[x, y]^2)
  traction: dot(S, normal())
equations:
  balance: div(S) = 0
conditions:
  bolted: U = 0 on bolts
  loaded: traction = [0, -force/(2*pi*radius*thickness)] on pin
  free: traction = 0 on rim
quantities:
  stress: max(mises)
  sag: -integral(v, pin)/integral(1, pin)
  reaction: thickness*integral(traction[y], bolts)
exact: {reaction: force}
