# A solid beam in three dimensions, clamped at one end, under gravity. w at x = 4, y = 0.5, z = 0.5 is -1.5153e-4.
constants: {E: 70e9, nu: 0.3, lambda: E*nu/((1 + nu)*(1 - 2*nu)), mu: E/(2*(1 + nu)), weight: 2700*9.81}
domain: {x: [0, 4], y: [0, 1], z: [0, 1]}
fields: [u, v, w]
define:
  e: u_x + v_y + w_z
  sxx: lambda*e + 2*mu*u_x
  syy: lambda*e + 2*mu*v_y
  szz: lambda*e + 2*mu*w_z
  sxy: mu*(u_y + v_x)
  sxz: mu*(u_z + w_x)
  syz: mu*(v_z + w_y)
equations:
  along: sxx_x + sxy_y + sxz_z = 0
  across: sxy_x + syy_y + syz_z = 0
  down: sxz_x + syz_y + szz_z = weight
conditions:
  clamp_u: u = 0 at x = 0
  clamp_v: v = 0 at x = 0
  clamp_w: w = 0 at x = 0
  free_x: sxx*normal(x) + sxy*normal(y) + sxz*normal(z) = 0 on boundary if x > 0
  free_y: sxy*normal(x) + syy*normal(y) + syz*normal(z) = 0 on boundary if x > 0
  free_z: sxz*normal(x) + syz*normal(y) + szz*normal(z) = 0 on boundary if x > 0
