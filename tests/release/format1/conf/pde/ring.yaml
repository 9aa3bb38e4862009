domain: {x: [0, 1], t: [0, 0.25]}
equations: {transport: u_t + u_x = 0}
conditions: {ring: periodic in x}
ansatz: {u: sin(2*pi*x) + t*net}
exact: {u: sin(2*pi*(x - t))}
