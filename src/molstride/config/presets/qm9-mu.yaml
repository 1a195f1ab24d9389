# The dipole moment.
data:
  targets: [mu]
model:
  name: equivariant
training:
  loss: l1
  epochs: 12
  patience: 12
  learning_rate: 6.0e-3
