# The gap is learnt beside the two orbitals that it lies between.
data:
  targets: [gap, homo, lumo]
model:
  name: equivariant
  hidden_dim: 128
  pair_dim: 64
training:
  loss: l1
  epochs: 32
  patience: 32
  batch_size: 192
  learning_rate: 5.0e-3
  weight_decay: 0.08
