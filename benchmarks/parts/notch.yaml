# A slanted plate with a sharp notch, in kelvin. It is held hot at one end and cooled elsewhere.
constants: {k: 15, h: 400}
domain: {x: [0, 0.3], y: [0, 0.1]}
region:
  plate:
    polygon: [[0, 0], [0.13, 0], [0.16, 0.07], [0.17, 0], [0.3, 0.02], [0.27, 0.1], [0, 0.08]]
fields: [T]
equations:
  heat: k*laplacian(T) + 2e5 = 0
conditions:
  hot: T = 500 at x = 0
  cooled: k*T_n = h*(293 - T) on boundary if x > 0
