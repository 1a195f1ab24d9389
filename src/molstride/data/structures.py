"""From text to a sanitised RDKit molecule, or to the reason why there is none."""

import re
from collections.abc import Callable, Iterable, Iterator

from rdkit import Chem, rdBase
from rdkit.Chem import rdCIPLabeler

from molstride.data.records import MAX_ATOMS, Structure, too_many_atoms
from molstride.data.xyz_bonds import lacks_hydrogens, with_bonds

# Ring perception and CIP ranking are the two steps whose cost can explode on a dense graph.
_MAX_RINGS = 200
_CIP_ITERATIONS = 1_250_000
_MAX_SMILES_CHARS = 25 * MAX_ATOMS

HAS_STEREO = "_molstrideStereo"

_SMILES = Chem.SmilesParserParams()
_SMILES.sanitize = _SMILES.removeHs = _SMILES.parseName = False
# Most SMILES have no brackets, and need few of the steps below.
_PLAIN = re.compile(r"[BCNOSFlrbcnos0-9()=#.-]{1,150}").fullmatch
_PLAIN_STEPS = (
    Chem.SANITIZE_ALL
    ^ Chem.SANITIZE_CLEANUP
    ^ Chem.SANITIZE_CLEANUP_ORGANOMETALLICS
    ^ Chem.SANITIZE_CLEANUPCHIRALITY
    ^ Chem.SANITIZE_CLEANUPATROPISOMERS
    ^ Chem.SANITIZE_FINDRADICALS
    ^ Chem.SANITIZE_SETCONJUGATION
    ^ Chem.SANITIZE_SETHYBRIDIZATION
)
_LIKE_SMILES = re.compile(
    r"(?=[A-Z\[]|..)(?:[BCNOPSFIbcnops\d%()=#:/\\.-]++|\[[^\]]*+\]|(?<=C)l|(?<=B)r)++"
).fullmatch
_ONE_WORD = re.compile(r"[!-=?-~]+").fullmatch
_WITH_EXTENSION = re.compile(r"\S+\s+\|.*\|").fullmatch
_REACTION = re.compile(r"(?<!-)>").search
_STEREO_MARK = re.compile(r"[@/\\|]").search
_ATOM_MAP = re.compile(r":\d+\]").search

# A molecule with implicit hydrogens, and the same with every atom that its text has.
_Parsed = tuple[Chem.Mol, Chem.Mol]


class StructureError(ValueError):
    """This row's structure cannot be used. The message is the row's reason."""


def parse(structure: Structure) -> Chem.Mol:
    """A molecule with implicit hydrogens, no atom maps, and CIP labels where it has stereo."""
    with rdBase.BlockLogs():
        mol, _ = _parse(structure)
        return with_hybridisation(mol)


def parse_whole(structure: Structure) -> Chem.Mol:
    """The molecule with every atom that its text has, hydrogens too, and their coordinates."""
    with rdBase.BlockLogs():
        _, whole = _parse(structure)
        return whole


def with_hybridisation(mol: Chem.Mol) -> Chem.Mol:
    Chem.SetConjugation(mol)
    Chem.SetHybridization(mol)
    return mol


def parse_each(
    structures: Iterable[Structure],
    failures: dict[int, str],
    locate: Callable[[Structure, Chem.Mol, Chem.Mol], object] | None = None,
) -> Iterator[Chem.Mol]:
    """The molecules that parse, without hybridisation; the others' reasons go into `failures`.

    `locate` gives each one its attribute `geometry`, and may refuse it too.
    """
    with rdBase.BlockLogs():
        for index, structure in enumerate(structures):
            try:
                mol, whole = _parse(structure)
                if locate:
                    mol.geometry = locate(structure, mol, whole)
                yield mol
            except StructureError as error:
                failures[index] = str(error)


def why_no_compound(structure: Structure) -> str | None:
    """The reason, if text such as "Total" or nothing at all stands where a SMILES should.

    Only text with a character that is foreign to SMILES is parsed, so this is cheap.
    """
    if structure.notation != "smiles" or _LIKE_SMILES(structure.text.strip()):
        return None
    try:
        parse(structure)
    except StructureError as error:
        return str(error)
    return None


def is_plain(mol: Chem.Mol) -> bool:
    """Whether the molecule is known to have no charge, isotope, stereo or unusual bond."""
    return "plain" in vars(mol)


def element_symbols(atomic_numbers: Iterable[int]) -> str:
    return ", ".join(map(Chem.GetPeriodicTable().GetElementSymbol, atomic_numbers))


def _parse(structure: Structure) -> _Parsed:
    try:
        return _PARSERS[structure.notation](structure)
    except Chem.AtomValenceException as error:
        raise StructureError(f"impossible valence ({_one_line(error)})") from None
    except Chem.KekulizeException:
        raise StructureError("an aromatic ring cannot be kekulised (a missing [nH]?)") from None
    except StructureError:
        raise
    except (ValueError, RuntimeError, IndexError) as error:
        raise StructureError(f"RDKit rejects the structure ({_one_line(error)})") from None


def _from_smiles(structure: Structure) -> _Parsed:
    text = structure.text.strip()
    mol = Chem.MolFromSmiles(text, _SMILES) if _PLAIN(text) else None
    # N(=O)=O and its like fail without the clean-up that gives them charges, and so go on.
    if mol is not None and not Chem.SanitizeMol(mol, _PLAIN_STEPS, True):
        mol.plain = True
        return mol, mol
    if len(text) > _MAX_SMILES_CHARS:
        raise StructureError(f"the SMILES has more than {_MAX_SMILES_CHARS:,} characters")
    if not _ONE_WORD(text):
        _refuse_what_rdkit_would_misread(text)
    mol = Chem.MolFromSmiles(text, _SMILES)
    if mol is None:
        raise StructureError("not a valid SMILES")
    return _finish(mol, stereo=bool(_STEREO_MARK(text)), maps=bool(_ATOM_MAP(text)))


def _refuse_what_rdkit_would_misread(text: str) -> None:
    if not text:
        raise StructureError("no structure")
    if strange := re.search(r"[^ -~\t]", text):
        raise StructureError(f"the SMILES has the character {strange[0]!r}")
    smiles, *rest = text.split(maxsplit=1)
    if _REACTION(smiles):
        raise StructureError("reactions are not supported")
    if rest and not _WITH_EXTENSION(text):
        raise StructureError("the SMILES has a space in it")


def _from_molblock(structure: Structure) -> _Parsed:
    mol = Chem.MolFromMolBlock(structure.text, sanitize=False, removeHs=False)
    if mol is None:
        raise StructureError("the structure block is damaged or cut short")
    _check_size(mol)
    # Sanitising here gives the reason; only RDKit's own full parse reads wedges and 3D stereo.
    Chem.SanitizeMol(mol)
    mol = Chem.MolFromMolBlock(structure.text, removeHs=False)
    if mol is None:
        raise StructureError("RDKit rejects the structure block")
    if any(atom.HasQuery() for atom in mol.GetAtoms()):
        raise StructureError("the structure has a query or wildcard atom")
    if any(bond.HasQuery() for bond in mol.GetBonds()):
        raise StructureError("the structure has a query bond")
    return _finish(mol, stereo=True, maps=True)


def _from_xyz(structure: Structure) -> _Parsed:
    atoms = Chem.MolFromXYZBlock(structure.text)
    if atoms is None:
        raise StructureError("the XYZ block is damaged, or names an unknown element")
    _check_size(atoms)
    mol = with_bonds(atoms, structure.charge)
    if mol is None:
        raise StructureError(
            f"no bonds fit these atoms at charge {structure.charge} "
            "(are hydrogens missing, or is the charge wrong?)"
        )
    if lacks_hydrogens(mol):
        raise StructureError("hydrogens are missing, to judge by the shape around the carbons")
    return _finish(mol, stereo=True, maps=False)


_PARSERS = {"smiles": _from_smiles, "molblock": _from_molblock, "xyz": _from_xyz}


def _check_size(mol: Chem.Mol) -> None:
    atoms = mol.GetNumAtoms()
    if not atoms:
        raise StructureError("the structure has no atoms")
    if atoms > MAX_ATOMS:
        raise StructureError(too_many_atoms(atoms))
    if mol.GetNumBonds() - atoms >= _MAX_RINGS:
        raise StructureError(f"more rings than the limit of {_MAX_RINGS}")


def _finish(whole: Chem.Mol, *, stereo: bool, maps: bool) -> _Parsed:
    """Each optional step costs a fifth of the parse or more, so callers say which can matter."""
    _check_size(whole)
    if maps:
        for atom in whole.GetAtoms():
            atom.SetAtomMapNum(0)
    Chem.SanitizeMol(whole)
    mol = whole
    if whole.GetNumHeavyAtoms() < whole.GetNumAtoms():
        if any(not atom.GetAtomicNum() for atom in whole.GetAtoms()):
            raise StructureError("the structure has a wildcard atom (*), as polymers do")
        mol = Chem.RemoveHs(whole)
    if stereo:
        Chem.AssignStereochemistry(mol, cleanIt=True, force=True)
        rdCIPLabeler.AssignCIPLabels(mol, maxRecursiveIterations=_CIP_ITERATIONS)
        mol.SetBoolProp(HAS_STEREO, True)
    return mol, whole


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:120]
