"""Where a structure's atoms are, hydrogens included, or the reason why that is not known."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from rdkit import Chem

from molstride.data import qm9
from molstride.data.records import Structure
from molstride.data.structures import StructureError

_CLOSEST = 0.5
_FURTHEST = 10_000
# A bond's length by its order, as a share of the sum of covalent radii.
_BY_ORDER = {1.5: 0.92, 2.0: 0.87, 3.0: 0.79}
_SHORTEST, _LONGEST_SINGLE, _LONGEST_MULTIPLE = 0.7, 1.36, 1.2
_NON_METALS = frozenset((1, 5, 6, 7, 8, 9, 14, 15, 16, 17, 34, 35, 53))
# The one length that common editors give to every bond.
_DRAWN_LENGTHS = np.array([0.825, 1.0, 1.5, 1.54])
_SAME = 5e-4
_REMEDY = "--embed makes a conformer instead"


class Geometry(NamedTuple):
    """`positions` [atoms, 3] are in Å."""

    elements: np.ndarray
    positions: np.ndarray
    embedded: bool = False


def locate(structure: Structure, parsed: Chem.Mol, whole: Chem.Mol) -> Geometry:
    """`parsed` and `whole` are the structure as `parse` and `parse_whole` give it."""
    try:
        return _given(structure, whole)
    except StructureError as error:
        if not structure.embed:
            raise StructureError(f"{error}; {_REMEDY}") from None
    from molstride.data.conformers import embedded

    return Geometry(*embedded(parsed), embedded=True)


def _given(structure: Structure, mol: Chem.Mol) -> Geometry:
    if structure.in_qm9 and not structure.embed:
        return Geometry(*qm9.atoms(*structure.in_qm9))
    if structure.notation == "smiles":
        raise StructureError("a SMILES has no coordinates")
    positions = mol.GetConformer().GetPositions()
    if not (abs(positions - positions[0]) < _FURTHEST).all():
        raise StructureError("the coordinates are not those of one molecule in Å")
    marked_flat = structure.notation == "molblock" and structure.text.split("\n")[1][20:22] == "2D"
    if marked_flat and len(positions) > 1 and not np.ptp(positions[:, 2]):
        raise StructureError("the structure is a drawing, marked 2D")
    if missing := sum(atom.GetTotalNumHs() for atom in mol.GetAtoms()):
        raise StructureError(f"{missing} hydrogen atom(s) are missing")
    _refuse_overlap(positions)
    _refuse_drawn_bonds(mol, positions)
    return Geometry(np.array([atom.GetAtomicNum() for atom in mol.GetAtoms()]), positions)


def _refuse_overlap(positions: np.ndarray) -> None:
    from scipy.spatial import cKDTree

    distances, nearest = cKDTree(positions).query(positions, [1, 2])
    if distances[first := distances[:, 1].argmin(), 1] < _CLOSEST:
        a, b = sorted(nearest[first] + 1)
        raise StructureError(f"atoms {a} and {b} overlap, {distances[first, 1]:.2f} Å apart")


def _refuse_drawn_bonds(mol: Chem.Mol, positions: np.ndarray) -> None:
    radius = Chem.GetPeriodicTable().GetRcovalent
    heavy: list[tuple[float, tuple[int, ...]]] = []
    for bond in mol.GetBonds():
        ends = bond.GetBeginAtom(), bond.GetEndAtom()
        kind = tuple(sorted(atom.GetAtomicNum() for atom in ends))
        length = float(np.linalg.norm(positions[ends[0].GetIdx()] - positions[ends[1].GetIdx()]))
        order = bond.GetBondTypeAsDouble()
        share = length / (sum(map(radius, kind)) * _BY_ORDER.get(order, 1.0))
        longest = _LONGEST_MULTIPLE if order > 1 else _LONGEST_SINGLE
        if order and _NON_METALS.issuperset(kind) and not _SHORTEST < share < longest:
            name = "-".join(atom.GetSymbol() for atom in ends)
            raise StructureError(
                f"a {name} bond of {length:.2f} Å cannot be real (a drawing, missing hydrogens, "
                "or another unit?)"
            )
        if kind[0] > 1:
            heavy.append((length, kind))
    # Hydrogens that were added to a drawing stand out of its plane.
    on_paper = not positions[[atom.GetAtomicNum() > 1 for atom in mol.GetAtoms()], 2].any()
    flat = _is_flat(positions)
    if (flat and _has_flat_tetrahedron(mol)) or ((flat or on_paper) and _has_one_length(heavy)):
        raise StructureError("the structure is flat, with a drawing's bonds")


def _is_flat(positions: np.ndarray) -> bool:
    centred = positions - positions.mean(0)
    return np.linalg.eigvalsh(centred.T @ centred / len(centred))[0] < 1e-4


def _has_flat_tetrahedron(mol: Chem.Mol) -> bool:
    return any(a.GetDegree() >= 4 and a.GetAtomicNum() in _NON_METALS for a in mol.GetAtoms())


def _has_one_length(bonds: list[tuple[float, tuple[int, ...]]]) -> bool:
    """Real bonds are equal by symmetry alone, so only between the same elements."""
    if not bonds:
        return False
    usual = np.median([length for length, _ in bonds])
    kinds = Counter(kind for length, kind in bonds if abs(length - usual) < _SAME)
    drawn = len(kinds) > 1 or abs(_DRAWN_LENGTHS - usual).min() < _SAME
    return drawn and kinds.total() > 0.7 * len(bonds)
