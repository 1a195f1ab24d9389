# The electronic spatial extent.
data:
  targets: [r2]
model:
  name: equivariant
training:
  loss: l1
  epochs: 4
  learning_rate: 6.0e-3
