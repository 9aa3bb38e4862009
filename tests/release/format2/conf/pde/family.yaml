domain: {t: [0, 2]}
parameters: {size: [1, 4]}
equations:
  memory: u_t = -size*integral(u, t, 0, t)
conditions: {start: u = 1 at t = 0}
