# A heated wire in a block of plastic, which is held cold below and cooled by air elsewhere.
constants: {h: 25, air: 293}        # SI units
domain: {x: [-0.02, 0.02], y: [0, 0.02]}
materials:                          # the first that matches holds; one without `where` is the rest
  wire: {where: x^2 + (y - 0.01)^2 < 0.003^2, k: 15, q: 1e6}
  plastic: {k: 0.3, q: 0}
fields: [T]
equations:                          # T and the flux under div are continuous between materials
  heat: div(k*grad(T)) + q = 0      # for a transient, add t to the domain and rho*c*T_t here
conditions:
  base: T = 283 at y = 0
  cooled: -k*T_n = h*(T - air) on boundary if y > 0
quantities:
  hottest: max(T)
  given_off: integral(-k*T_n) between wire and plastic
exact: {given_off: 1e6*pi*0.003^2}  # what is known only scores the runs
