# A steel plate with six holes, pulled in plane stress. The largest von Mises stress is 4.315e7.
constants: {E: 210e9, nu: 0.3, lambda: E*nu/(1 - nu^2), mu: E/(2*(1 + nu)), pull: 1e7}
domain: {x: [0, 0.4], y: [0, 0.2]}
region:
  holes: >-
    (x - 0.06)^2 + (y - 0.05)^2 >= 0.02^2 and (x - 0.08)^2 + (y - 0.14)^2 >= 0.03^2
    and (x - 0.17)^2 + (y - 0.09)^2 >= 0.025^2 and (x - 0.22)^2 + (y - 0.16)^2 >= 0.012^2
    and (x - 0.25)^2 + (y - 0.04)^2 >= 0.008^2 and (x - 0.31)^2 + (y - 0.11)^2 >= 0.035^2
fields: [u, v]
define:
  sxx: (lambda + 2*mu)*u_x + lambda*v_y
  syy: (lambda + 2*mu)*v_y + lambda*u_x
  sxy: mu*(u_y + v_x)
equations:
  across: sxx_x + sxy_y = 0
  down: sxy_x + syy_y = 0
conditions:
  left: u = 0 at x = 0
  bottom: v = 0 at y = 0
  right: sxx = pull at x = 0.4
  top: syy = 0 at y = 0.2
  slide: sxy = 0 on box
  free_x: sxx*normal(x) + sxy*normal(y) = 0 on holes
  free_y: sxy*normal(x) + syy*normal(y) = 0 on holes
