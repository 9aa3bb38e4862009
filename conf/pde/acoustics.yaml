# Sound of one frequency in a duct with a rigid post. The pressure is re(p*exp(-1j*omega*t)).
constants: {f: 1500, c: 343, k: 2*pi*f/c, L: 0.6, W: 0.1}   # sweep pde.constants.f=500,1000,1500
domain: {x: [0, L], y: [0, W]}
region:
  post: (x - L/2)^2 + (y - W/2)^2 >= 0.03^2
fields: [p]
complex: [p]
equations:
  helmholtz: laplacian(p) + k^2*p = 0
conditions:
  inlet: p_n = 1j*k*(p - 2) at x = 0    # a wave of amplitude 1 enters, and its echo leaves
  outlet: p_n = 1j*k*p at x = L         # for an impedance Z over rho*c, divide the right side by Z
  rigid: p_n = 0 on boundary if 0 < x < L
quantities:
  transmitted: integral(abs(p)^2)/W at x = L
  reflected: integral(abs(p - 1)^2)/W at x = 0
  total: transmitted + reflected
exact: {total: 1}                       # what is known only scores the runs
