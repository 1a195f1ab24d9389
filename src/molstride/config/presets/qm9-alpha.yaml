# Three sums over atoms.
data:
  targets: [alpha, zpve, cv]
model:
  name: equivariant
training:
  loss: l1
  epochs: 20
  patience: 20
  learning_rate: 6.0e-3
