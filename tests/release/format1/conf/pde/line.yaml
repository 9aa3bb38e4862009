domain: {x: [0, 2]}
define: {slope: u_x}
equations: {bend: u_xx = -2}
conditions: {ends: u = 0 on boundary}
exact: {u: x*(2 - x)}
