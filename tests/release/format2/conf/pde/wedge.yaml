domain: {x: [0, 2], y: [0, 1]}
region: {wedge: {polygon: wedge.csv}}
equations: {laplace: u_xx + u_yy = 0}
conditions: {edge: u = x + y on boundary}
exact: {u: x + y}
