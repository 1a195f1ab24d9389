from unittest import mock

import numpy as np
import pytest
from rdkit import Chem
from rdkit.Chem import AllChem, rdDetermineBonds
from scipy.spatial.distance import pdist

from molstride.data import qm9
from molstride.data.featurisers import featurise
from molstride.data.records import Structure
from tests.molecules import conformer, molblock, moved


def reason(structure):
    return featurise([structure], ["positions"]).failures.get(0)


def marked(mol, mark):
    title, program, rest = Chem.MolToMolBlock(mol).split("\n", 2)
    return Structure(f"{title}\n{program[:20]}{mark}\n{rest}", "molblock")


def drawing(smiles, add_hydrogens_later=False):
    mol = Chem.MolFromSmiles(smiles)
    mol = mol if add_hydrogens_later else Chem.AddHs(mol)
    AllChem.Compute2DCoords(mol)
    mol.GetConformer().Set3D(add_hydrogens_later)
    return Chem.AddHs(mol, addCoords=True)


def planar(smiles):
    """A real geometry, laid exactly in the plane z = 0."""
    mol = conformer(smiles)
    AllChem.MMFFOptimizeMolecule(mol)
    position = mol.GetConformer().GetPositions()
    position -= position.mean(0)
    return moved(mol, position @ np.linalg.svd(position)[2].T * [1, 1, 0])


@pytest.mark.parametrize(
    "smiles", ["O", "O=C=O", "c1ccccc1", "c1ccncc1", "C=O", "[O-][N+](=O)[O-]"]
)
@pytest.mark.parametrize("mark", ["3D", "  "])
def test_a_planar_molecule_is_fine(smiles, mark):
    assert reason(marked(planar(smiles), mark)) is None


@pytest.mark.parametrize("smiles", ["CCO", "c1ccccc1", "ClC(Cl)(Cl)Cl", "Fc1c(F)c(F)c(F)c(F)c1F"])
@pytest.mark.parametrize("mark", ["2D", "3D", "  "])
def test_a_drawing_is_refused_however_it_is_marked(smiles, mark):
    assert "drawing" in reason(marked(drawing(smiles), mark))


@pytest.mark.parametrize("smiles", ["c1ccccc1", "Oc1ccccc1", "CCCO", "CC(C)Cc1ccccc1"])
def test_a_drawing_is_refused_with_hydrogens_added_in_space(smiles):
    assert "drawing" in reason(marked(drawing(smiles, True), "3D"))


def test_each_other_fault_has_its_reason():
    ethanol = conformer("CCO")
    position = ethanol.GetConformer().GetPositions()
    assert "no coordinates; --embed" in reason(Structure("CCO"))
    assert "6 hydrogen atom(s) are missing" in reason(molblock(Chem.RemoveHs(ethanol)))
    assert "another unit" in reason(molblock(moved(ethanol, position * 1.89)))
    assert "hydrogens" in reason(Structure(Chem.MolToXYZBlock(Chem.RemoveHs(ethanol)), "xyz"))
    position[8] = position[3] + 0.1
    assert "atoms 4 and 9 overlap" in reason(molblock(moved(ethanol, position)))


@pytest.mark.parametrize("smiles", ["c1ccccc1", "CC", "C=C", "c1ccsc1", "O=C1C=CC(=O)C=C1"])
@pytest.mark.parametrize("featuriser", ["positions", "bonds"])
def test_an_xyz_skeleton_is_refused_even_if_bonds_fit_it(smiles, featuriser):
    block = Chem.MolToXYZBlock(Chem.RemoveHs(conformer(smiles)))
    failures = featurise([Structure(block, "xyz", embed=True)], [featuriser]).failures
    assert "hydrogens are missing" in failures[0]


@pytest.mark.parametrize(
    "smiles", ["N#CC#N", "Fc1c(F)c(F)c(F)c(F)c1F", "OC(=O)C(F)(F)F", "O=C1C(=O)C(O)=C1O", "O=C=O"]
)
def test_a_molecule_without_a_hydrogen_on_carbon_is_fine_as_xyz(smiles):
    assert reason(Structure(Chem.MolToXYZBlock(conformer(smiles)), "xyz")) is None


def test_the_bonds_of_an_xyz_frame_are_perceived_once():
    structure = Structure(Chem.MolToXYZBlock(conformer("CCO")), "xyz")
    real = rdDetermineBonds.DetermineBonds
    with mock.patch.object(rdDetermineBonds, "DetermineBonds", side_effect=real) as perceive:
        assert reason(structure) is None
    assert perceive.call_count == 1


def test_embed_makes_only_what_is_missing_and_marks_it():
    given = molblock(conformer("CCO"))
    structures = [given, marked(drawing("CCO"), "2D"), Structure("OCC"), Structure("[Na+].[Cl-]")]
    structures += [Structure("C" * 100)]
    made = featurise([structure._replace(embed=True) for structure in structures], ["positions"])
    assert made.features["positions.embedded"].values.tolist() == [False, True, True, True]
    assert "at most 250 atoms" in made.failures[4]
    centres = made.features["positions.centres"].values
    own = featurise([given], ["positions"]).features["positions.centres"].values
    assert (centres[:3] == own).all() and (centres[3:6] == centres[6:9]).all()
    assert sorted(pdist(centres[3:6])) == pytest.approx([1.42, 1.51, 2.4], abs=0.05)
    assert pdist(centres[9:]) > 5


def test_qm9s_geometries_pass_as_files_and_give_the_same_features():
    structures = [record.structure for record in qm9.read_qm9(qm9.TARGETS[:1], limit=300).records]
    blocks = []
    for structure in structures:
        atoms = [
            f"{'.H....CNOF'[z]} {x:.8f} {y:.8f} {w:.8f}"
            for z, (x, y, w) in zip(*qm9.atoms(*structure.in_qm9), strict=True)
        ]
        blocks.append(Structure("\n".join([str(len(atoms)), "", *atoms, ""]), "xyz"))
    own, read = (featurise(each, ["elements", "positions"]) for each in (structures, blocks))
    assert not own.failures and not read.failures
    for name, array in own.features.items():
        np.testing.assert_allclose(array.values, read.features[name].values, atol=1e-4)
