import csv
import datetime
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rdkit import Chem
from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

from molstride.data.hashing import hash_text
from molstride.data.records import Record, Source, Structure, Table
from molstride.data.repeats import Conflict, find_repeats
from molstride.data.splits import TEST, TRAIN, VAL, make_split
from molstride.data.splits.dates import DateError, order_of
from molstride.data.splits.permutation import permutation_split
from molstride.data.splits.scaffolds import scaffold_keys
from molstride.errors import MolstrideError
from molstride.targets import Target


def table_of(compounds, cells=None, values=None, relations=None, extras=None):
    n = len(compounds)
    records = [
        Record(line, (cell,), Structure(str(compound)))
        for line, (compound, cell) in enumerate(zip(compounds, cells or [""] * n, strict=True), 2)
    ]
    arrays = [np.reshape(given or [0] * n, (n, 1)) for given in (values, relations, extras)]
    source = Source("data", ("c",), lambda: iter(records))
    table = Table(source, records, (Target("y"),), arrays[0], arrays[1], ("T",), arrays[2])
    return table, np.arange(n), np.array([hash_text(str(c)) for c in compounds], np.uint64)


def split(compounds, cells=None, **options):
    return make_split(*table_of(compounds, cells), **options)


def together(names, parts):
    return len(set(zip(names, parts.tolist(), strict=True))) == len(set(names))


def scaffolds(smiles):
    return scaffold_keys([Structure(text) for text in smiles]).tolist()


@pytest.fixture(scope="module")
def esol(shared):
    with open(shared / "data/benchmarks/esol.csv") as file:
        return [row["smiles"] for row in csv.DictReader(file)]


def test_random_split_follows_the_ratios_and_the_seed():
    parts = split(range(10_000), train_ratio=0.6, val_ratio=0.3)
    assert parts.dtype == np.int8
    assert np.bincount(parts) / 10_000 == pytest.approx([0.6, 0.3, 0.1], abs=0.015)
    first, second = (split(range(10_000), seed=seed) == TEST for seed in (0, 1))
    assert (first & second).mean() == pytest.approx(0.01, abs=0.004)


@given(st.integers(0, 2**32), st.sampled_from(["random", "group:c"]))
def test_a_compound_keeps_its_part_when_rows_are_added_and_reordered(seed, method):
    def parts(compounds):
        found = split(compounds, [f"g{c % 300}" for c in compounds], method=method, seed=seed)
        assert together(compounds, found)
        return dict(zip(compounds, found.tolist(), strict=True))

    grown = np.random.default_rng(seed).permutation([*range(500), *range(100)]).tolist()
    assert parts(range(200)).items() <= parts(grown).items()


def test_the_hashes_do_not_change_between_releases():
    assert "".join(map(str, split(range(40)))) == "0000010100200000000000110000010000200102"
    assert scaffolds(["Cc1ccncc1"]) == [4313951599553182000]


@given(st.integers(3, 40), st.integers(0, 2**32))
def test_tiny_files_fill_every_part_by_moving_the_fewest(n, seed):
    parts, unrepaired = split(range(n), seed=seed), split(range(400), seed=seed)[:n]
    assert set(parts) == {TRAIN, VAL, TEST}
    assert (parts != unrepaired).sum() == 3 - len(set(unrepaired))
    assert split(range(n)[::-1], seed=seed).tolist() == parts[::-1].tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train_ratio": 0.95}, "above 1"),
        ({"train_ratio": 0.7, "val_ratio": 0.3}, "test part empty"),
        ({"val_ratio": -0.1}, "val part empty"),
        ({"train_ratio": np.nan}, "train part empty"),
        ({"method": "time"}, "time:COLUMN"),
        ({"method": "time:d"}, "no column 'd'"),
        ({"method": "group:c"}, "1 distinct group cannot fill"),
        ({"method": "time:c"}, "line 2, 'x' is not a date"),
        ({"column": "c"}, "'x' on line 2"),
        ({"column": "c", "method": "scaffold"}, "Give one"),
    ],
)
def test_errors(options, message):
    with pytest.raises(MolstrideError, match=message):
        split(range(10), "x" * 10, **options)


def test_too_few_compounds():
    for compounds in ([], [1, 1, 2, 2]):
        with pytest.raises(MolstrideError, match="would be empty"):
            split(compounds)


def test_own_column_is_obeyed_and_only_usable_rows_are_read():
    table, _, keys = table_of([1, 1, 2, 3, 4], ["Train", " TEST", "oops", "valid", "validation"])
    rows = [0, 1, 3, 4]
    assert make_split(table, rows, keys[rows], column="C").tolist() == [TRAIN, TEST, VAL, VAL]
    with pytest.raises(MolstrideError, match="test part would be empty"):
        split([1, 2], ["train", "val"], column="c")


def test_validation_is_drawn_from_train():
    compounds = [*range(900), *range(900), *range(900, 1000)]
    parts = split(compounds, ["train"] * 1800 + ["test"] * 100, column="c")
    assert (parts == TEST).tolist() == [False] * 1800 + [True] * 100
    assert (parts == VAL).sum() == pytest.approx(200, abs=50)
    assert together(compounds, parts)
    assert set(split([1, 2, 3], ["train", "train", "test"], column="c")) == {TRAIN, VAL, TEST}


def test_groups_that_share_a_compound_stay_together():
    compounds, groups = [*range(100), 0, 5, 99], [*(f"g{n // 5}" for n in range(90)), *[""] * 10]
    groups += ["G1", "g2", "g3"]
    for seed in range(20):
        parts = split(compounds, groups, method="group:c", seed=seed, train_ratio=0.4)
        assert len(set(parts[:15])) == 1
        assert together(compounds, parts) and together(groups[:90], parts[:90])


def test_time_split():
    days = [str(datetime.date(2020, 1, 1) + datetime.timedelta(n)) for n in range(20)][::-1]
    assert split(range(20), days, method="time:c").tolist() == [2, 2, 1, 1] + [0] * 16
    assert split([*range(20), 19], [*days, "2031-01-01"], method="time:c")[-1] == TRAIN
    years = ["2001"] + ["2002"] * 2 + ["2003"] * 7
    assert split(range(10), years, method="time:c").tolist() == [0, 1, 1] + [2] * 7


@pytest.mark.parametrize(
    "cells",
    [
        ["31.12.2023", "02.01.2024", "1.2.2024"],
        ["12/31/2023", "1/2/2024 11:30 AM", "1/2/2024 1:05 PM", "02/01/2024"],
        ["5 Dec 2023", "2024", "Jan 5, 2024", "06-JAN-2024", "2024/2/1", "March 2024", "2024-04"],
        ["2024-01-01T12:00:00+05:00", "2024-01-01 08:00:00", "2024-01-01T09:00Z"],
        ["12.2023", "3.2024"],
        ["9", "10", "45000.5"],
        ["20231231", "20240101"],
    ],
)
def test_dates_in_order(cells):
    assert (np.diff(order_of(cells)) > 0).all()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "03/04/2024"], "ambiguous"),
        (["13/02/2024", "02/13/2024"], "month first"),
        (["31122023", "01012024"], "year last"),
        (["20231231", "20240101", "2024"], "YYYYMMDD"),
        (["31/12/23"], "four-digit year"),
        (["2023-02-30"], "not a date"),
        (["2024-01-01", ""], "missing"),
    ],
)
def test_dates_are_not_guessed(cells, message):
    with pytest.raises(DateError, match=message):
        order_of(cells)


@given(st.lists(st.text("0123/-.: TJanPM", max_size=14) | st.text(), min_size=1, max_size=3))
def test_fuzzed_dates_are_ordered_or_refused(cells):
    try:
        assert np.isfinite(order_of(cells)).all()
    except DateError as error:
        assert error.cell in cells


def test_scaffolds_ignore_salts_charges_stereo_and_side_chains():
    same = ["C1CCNCC1", "C[C@H]1CCCC[NH2+]1.[Cl-]", "Cc1ccc(cc1)S(=O)(=O)O.N1CCC(CC=O)CC1"]
    assert len(set(scaffolds(same))) == 1
    different = ["C1CCCCC1", "O=C1CCCCC1", "C1CCC2CCCCC2C1", "C1CCC(C1)C1CCCC1", "CCO", "CCN", "C"]
    assert len(set(scaffolds(different))) == len(different)


def test_scaffolds_group_as_rdkits_do_in_any_atom_order(esol):
    ours = scaffolds(esol)
    shuffled = [Chem.MolToRandomSmilesVect(Chem.MolFromSmiles(s), 1, randomSeed=1)[0] for s in esol]
    assert scaffolds(shuffled) == ours
    groups = defaultdict(set)
    for smiles, key in zip(esol, ours, strict=True):
        groups[MurckoScaffoldSmiles(smiles)].add(key)
    del groups[""]
    assert all(len(keys) == 1 for keys in groups.values())
    # RDKit also tells tautomers and charged forms apart.
    assert len(set.union(*groups.values())) >= 0.98 * len(groups)


def test_scaffold_split(esol):
    parts = split(esol, method="scaffold")
    murcko = [MurckoScaffoldSmiles(smiles) or smiles for smiles in esol]
    assert together(murcko, parts)
    assert set(parts[np.array(murcko) == "c1ccccc1"]) == {TRAIN}
    assert split(esol[:500], method="scaffold").tolist() == parts[:500].tolist()


def test_scaffold_split_without_rings_or_without_variety():
    chains = ["C" * n + "O" for n in range(1, 11)]
    assert set(split(chains, method="scaffold")) == {TRAIN, VAL, TEST}
    with pytest.raises(MolstrideError, match=r"1 distinct scaffold.*--split random"):
        split([f"{chain}c1ccccc1" for chain in chains], method="scaffold")


def test_permutation_split_equals_random_split():
    import torch

    n = 130_831
    sizes = [104_664, 13_083, 13_084]
    subsets = torch.utils.data.random_split(range(n), sizes, torch.Generator().manual_seed(42))
    parts = permutation_split(n, 0.8, 0.1, 42)
    for part, subset in enumerate(subsets):
        assert np.flatnonzero(parts == part).tolist() == sorted(subset.indices)
    with pytest.raises(MolstrideError, match="val part of 5 rows"):
        permutation_split(5, 0.8, 0.1, 42)


def test_repeats_and_conflicts():
    repeats = find_repeats(
        *table_of(
            "aabbccddeeffg",
            values=[1, 1, 1, 2.5, 1, 2, 10, 20, 10, 5, 1, np.nan, 1],
            relations=[0, 0, 0, 0, 0, 0, 1, 0, 1, 0, 0, 0, 0],
            extras=[0, 0, 0, 0, 25, 37, 0, 0, 0, 0, 0, 0, 0],
        )
    )
    assert repeats.lines == ((2, 3), (4, 5), (6, 7), (8, 9), (10, 11), (12, 13))
    assert repeats.conflicts == (
        Conflict("y", (4, 5), ("1", "2.5")),
        Conflict("y", (10, 11), (">10", "5")),
    )
