"""Bonds for atoms that came with nothing but their positions."""

import itertools
from contextlib import suppress

import numpy as np
from rdkit import Chem

# RDKit's own rule, the first, sees bonds across small rings, as in one of twenty QM9 molecules.
_RULES: tuple[dict[str, float], ...] = (
    {},
    {"useVdw": True, "covFactor": 1.2},
    {"useVdw": True, "covFactor": 1.12},
)
# By a carbon's number of neighbours, the mean angle between them below which it has another.
_NARROWEST = {2: 145.0, 3: 114.0}
# A carbon with one neighbour has a triple bond to it, or hydrogens.
_LONGEST_TRIPLE = 1.3
_LAST_OF_THE_FIRST_ROW = 9


def with_bonds(atoms: Chem.Mol, charge: int) -> Chem.Mol | None:
    """A copy of `atoms` with the bonds that fit them at that charge, if any do."""
    from rdkit.Chem import rdDetermineBonds

    if atoms.GetNumAtoms() == 1:
        mol = Chem.Mol(atoms)
        mol.GetAtomWithIdx(0).SetFormalCharge(charge)
        mol.GetAtomWithIdx(0).SetNoImplicit(True)
        mol.UpdatePropertyCache(strict=False)
        return mol
    for rule in _RULES:
        with suppress(ValueError, RuntimeError, IndexError):
            mol = Chem.Mol(atoms)
            rdDetermineBonds.DetermineBonds(mol, charge=charge, maxIterations=10_000, **rule)
            # A tighter rule must not make the bonds fit by breaking the molecule.
            if not rule or len(Chem.GetMolFrags(mol)) == 1:
                return mol
    return None


def lacks_hydrogens(mol: Chem.Mol) -> bool:
    """Whether no carbon has a hydrogen, although the shape around one leaves room for it.

    Bonds fit many such skeletons: benzene's passes as C6. With only one carbon, the lack cannot
    be told from a carbene or an ion.
    """
    carbons = [atom for atom in mol.GetAtoms() if atom.GetAtomicNum() == 6]
    if len(carbons) < 2 or any(atom.GetTotalNumHs(includeNeighbors=True) for atom in carbons):
        return False
    positions = mol.GetConformer().GetPositions()
    return any(_has_room(atom, positions) for atom in carbons)


def _has_room(carbon: Chem.Atom, positions: np.ndarray) -> bool:
    neighbours = carbon.GetNeighbors()
    bonds = positions[[atom.GetIdx() for atom in neighbours]] - positions[carbon.GetIdx()]
    lengths = np.linalg.norm(bonds, axis=1)
    if len(bonds) == 1:
        is_light = neighbours[0].GetAtomicNum() <= _LAST_OF_THE_FIRST_ROW
        return is_light and bool(lengths[0] > _LONGEST_TRIPLE)
    if len(bonds) not in _NARROWEST or not lengths.all():
        return False
    cosines = [a @ b for a, b in itertools.combinations(bonds / lengths[:, None], 2)]
    return bool(np.degrees(np.arccos(np.clip(cosines, -1, 1))).mean() < _NARROWEST[len(bonds)])
