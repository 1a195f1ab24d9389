# Three sums over atoms.
data:
  targets: [alpha, zpve, cv]
model:
  name: equivariant
training:
  loss: l1
  epochs: 10
  patience: 10
  learning_rate: 6.0e-3
