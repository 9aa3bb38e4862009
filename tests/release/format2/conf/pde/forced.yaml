domain: {t: [0, 2]}
define: {k: {file: forced.csv}, rate: k*u}
equations: {decay: u_t = -rate}
conditions: {start: u = 1 at t = 0}
