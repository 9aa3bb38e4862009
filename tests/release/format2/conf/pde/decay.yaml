domain: {t: [0, 2]}
unknowns: {k: 0.5}
equations: {decay: u_t = -k*u}
conditions: {start: u = 1 at t = 0}
data: {probes: {file: decay.csv, error: 0.01}}
