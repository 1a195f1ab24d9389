# Three sums over atoms.
data:
  targets: [alpha, zpve, cv]
model:
  name: equivariant
training:
  loss: l1
  epochs: 6
  learning_rate: 6.0e-3
