domain: {x: [0, 1], t: [0, 1]}
fields: [u, a]
depends: {a: [x]}
equations: {growth: u_t = a}
conditions:
  start: u = 0 at t = 0
  end: u = cos(x) at t = 1
exact: {u: t*cos(x), a: cos(x)}
