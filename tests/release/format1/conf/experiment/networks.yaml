pde: line
optimizer: lm
steps: 30
shape: 1x4
hydra:
  sweeper:
    params:
      net: mlp,modified,resnet,pirate
      seed: 0,1
expect:
  weights: {net=mlp: 13}
  rel_l2: {all: {max: 1.0e-2}}
