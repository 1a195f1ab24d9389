"""What every network must do, and the reference network against PyG."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from rdkit import Chem

import molstride
from molstride.batch import make_batch
from molstride.data.featurisers import FEATURISERS, featurise
from molstride.data.records import Structure
from molstride.models.neighbours import Neighbours
from molstride.models.networks import NETWORKS, find_network
from molstride.store.manifest import Shape

SMILES = [
    *("C", "[Na+].[Cl-]", "CCO", "c1ccccc1C(=O)[O-]", "C[C@H](N)C(=O)O", "F/C=C\\Cl"),
    *("C1C2CC3CC1CC(C2)C3", "C[Pt](Cl)Cl", "Cn1cnc2c1c(=O)n(C)c(=O)n2C"),
]


def batch_of(smiles, featuriser):
    features = featurise([Structure(text, embed=True) for text in smiles], [featuriser]).features
    rows = np.arange(len(smiles))
    return make_batch(features, featuriser, rows, np.zeros((len(rows), 0))).to("cpu")


def build(name, per_atom=(False, True)):
    network = find_network(name)
    featuriser = network.featuriser
    shape = Shape(atom_features=FEATURISERS[featuriser].atom_features, extras=0, per_atom=per_atom)
    torch.manual_seed(0)
    module = network.build({}, shape).eval()
    for parameter in module.parameters():
        parameter.data += 0.02 * torch.randn_like(parameter)
    return module, lambda smiles: module(batch_of(smiles, featuriser))


@pytest.fixture(scope="module", params=list(NETWORKS))
def network(request):
    return build(request.param)


@given(st.lists(st.sampled_from(SMILES), min_size=1, max_size=5), st.integers(1, 1000))
def test_neither_the_batch_nor_atom_order_matters(network, smiles, seed):
    _, run = network
    mols = map(Chem.MolFromSmiles, smiles)
    shuffled = [Chem.MolToRandomSmilesVect(mol, 1, randomSeed=seed)[0] for mol in mols]
    torch.testing.assert_close(run(shuffled), torch.cat([run([text]) for text in smiles]))


@pytest.mark.parametrize("smiles", [["[He]"], ["[Na+].[Cl-]", "[Ar]"], SMILES])
def test_every_weight_gets_a_finite_gradient_also_without_bonds(network, smiles):
    module, run = network
    gradients = torch.autograd.grad(run(smiles).sum(), list(module.parameters()))
    assert all(gradient.isfinite().all() for gradient in gradients)


@pytest.mark.parametrize("pair", [("C[C@H](N)O", "C[C@@H](N)O"), ("F/C=C/F", "F/C=C\\F")])
def test_gine_can_tell_stereoisomers_apart(pair):
    a, b = build("gine")[1](pair)
    assert (a - b).abs().max() > 1e-4


@pytest.mark.parametrize("name", ["gine", "equivariant"])
def test_a_per_atom_output_is_additive(name):
    one, other, both = build(name, (True,))[1](["CCO", "c1ccccc1", "CCO.c1ccccc1"])
    torch.testing.assert_close(one + other, both)


def test_message_passing_and_its_gradient_equal_plain_indexing():
    batch = batch_of(SMILES, "bonds")
    (source, destination), n = batch.edge_index, len(batch.x)
    x, kinds = (torch.randn(rows, 3, dtype=torch.float64, requires_grad=True) for rows in (n, 56))
    neighbours = Neighbours(batch.edge_index, batch.edge_type, n, 56)
    ours = neighbours.sum(neighbours.gather(x, kinds).sin())
    plain = torch.zeros_like(x).index_add(
        0, destination, (x[source] + kinds[batch.edge_type]).sin()
    )
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(result.square().sum(), (x, kinds)) for result in (ours, plain))
    )


def test_the_reference_network_equals_pygs_with_the_same_weights():
    from torch_geometric.data import Batch

    from benchmarks.peers import pyg_reference

    theirs, ours = (
        pyg_reference.Network().eval(),
        molstride.GraphNeuralNetwork(11, 128, 3, 1).eval(),
    )
    ours.load_state_dict(theirs.state_dict())
    assert sum(parameter.numel() for parameter in ours.parameters()) == 125_057
    pyg_batch = Batch.from_data_list([pyg_reference.graph(text, 0.0) for text in SMILES])
    our_batch = batch_of(SMILES, "reference")
    torch.testing.assert_close(our_batch.x, pyg_batch.x)
    torch.testing.assert_close(ours(our_batch), theirs(pyg_batch))
    torch.testing.assert_close(ours(pyg_batch), theirs(pyg_batch))
