# The four atomisation energies.
data:
  targets: [u0_atom, u298_atom, h298_atom, g298_atom]
model:
  name: equivariant
training:
  loss: l1
  epochs: 24
  patience: 24
  learning_rate: 6.0e-3
