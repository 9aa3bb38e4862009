# A plane wave a + ib, ten wavelengths across, meets a hard disc. The box absorbs what comes back.
constants: {k: 30}
domain: {x: [-1, 1], y: [-1, 1]}
region:
  disc: (x - 0.2)^2 + (y - 0.1)^2 >= 0.3^2
fields: [a, b]
equations:
  real: a_xx + a_yy + k^2*a = 0
  imaginary: b_xx + b_yy + k^2*b = 0
conditions:
  hard_a: a_n = 0 on disc
  hard_b: b_n = 0 on disc
  open_a: a_n + k*b = -k*(normal(x) - 1)*sin(k*x) on box
  open_b: b_n - k*a = k*(normal(x) - 1)*cos(k*x) on box
