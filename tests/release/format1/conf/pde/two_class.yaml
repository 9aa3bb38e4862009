# Two classes in the plane, which overlap along a wavy border. Source: synthetic points, whose
# class is 1 with probability 1/(1 + exp(-16*(y - sin(pi*x)/2))).
domain:
  x: [-1, 1]
  y: [-1, 1]
fields: [kind]
data:
  rows:
    file: two_class.csv
    likelihood: categorical
    holdout: 0.25
batch: 32
