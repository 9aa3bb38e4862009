domain: {t: [0, 12]}
define: {speed: u_t}
equations: {spring: u_tt = -u}
conditions: {start: u = 1 at t = 0, rest: u_t = 0 at t = 0}
exact: {u: cos(t)}
