"""The files that the manual's examples name. Their labels are computed, not measured."""

import gzip
from pathlib import Path

import pandas as pd
from rdkit import Chem
from rdkit.Chem import Crippen, Descriptors

from tests.molecules import conformer

RINGS = "c1ccccc1 c1ccncc1 C1CCCCC1 c1ccsc1 C1CCOC1 c1ccc2ccccc2c1 C1CC1 c1ccoc1 C1CCC1 C1CCNCC1"
CHAINS = "C CC OC NC Cl CCCC OC(=O) N#C FC(F)(F) CCOC CS O=C"


def write_samples(folder: Path):
    smiles = [chain + ring for ring in RINGS.split() for chain in CHAINS.split()]
    mols = list(map(Chem.MolFromSmiles, smiles))
    logp = pd.Series([round(Crippen.MolLogP(mol), 2) for mol in mols])
    table = pd.DataFrame({"smiles": smiles, "logS": 0.5 - logp})
    for name in ("solubility.csv", "new-batch.csv", "library.csv", "library.csv.gz", "big.csv"):
        table.to_csv(folder / name, index=False)
    (folder / "library.smi.gz").write_bytes(gzip.compress("\n".join(smiles).encode()))

    assays = {
        "date": [f"2024-{1 + number % 12:02}-15" for number in table.index],
        "logD": logp,
        "NR-AR": 1 * (logp > 2),
        "NR-ER": [int(Descriptors.TPSA(mol) > 15) for mol in mols],
    }
    table.assign(**assays).to_csv(folder / "assays.csv", index=False)
    chembl = {
        "Smiles": smiles,
        "Standard Relation": ["'>'" if value > 3 else "'='" for value in logp],
        "Standard Value": (10 ** logp.clip(upper=3)).round(2),
    }
    pd.DataFrame(chembl).to_csv(folder / "chembl.csv", index=False)

    ids = [f"CPD-{number:03}" for number in table.index]
    results = pd.DataFrame({"compound_id": ids, "logS": table.logS})
    results[::-1].to_csv(folder / "results.csv", index=False)
    for name in ("compounds.sdf", "library.sdf"):
        _write_sdf(folder / name, mols, _Name=ids, compound_id=ids)
    _write_sdf(folder / "conformers.sdf", map(conformer, smiles[:40]), energy=logp)
    Chem.MolToXYZFile(conformer("CCO"), str(folder / "new.xyz"))


def _write_sdf(path, mols, **fields):
    with Chem.SDWriter(str(path)) as writer:
        for number, mol in enumerate(mols):
            for name, values in fields.items():
                mol.SetProp(name, str(values[number]))
            writer.write(mol)
