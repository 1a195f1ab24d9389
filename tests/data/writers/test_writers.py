import csv
import gzip

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet
from rdkit import Chem

from molstride.data import qm9
from molstride.data.readers import open_source
from molstride.data.records import Record, Structure
from molstride.data.writers import open_writer, xlsx
from molstride.errors import MolstrideError

COLUMNS = ("id", "smiles", "y_pred", "pred_status")
EXTENSIONS = ["csv", "tsv", "csv.gz", "parquet", "xlsx", "sdf", "SDF.gz"]
TEXT = st.text(st.sampled_from("ab ,\t\"'\n=-@#é字0\x01_x"), max_size=8)


def record(name, smiles="CCO"):
    return Record(1, (name, smiles), Structure(smiles))


def write(path, names, value=1.5, **options):
    with open_writer(path, COLUMNS, ["y_pred"], **options) as writer:
        writer.write([], [])
        for name in names:
            writer.write([record(name)], [(value, "ok")])
    return path


def csv_rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_ids_gaps_and_millielectronvolts_survive(tmp_path, extension):
    path = tmp_path / f"out.{extension}"
    with open_writer(path, COLUMNS, ["y_pred"]) as writer:
        writer.write([record("007")], [(-10000.00123, "ok")])
        writer.write([record("1e3", "C1CC"), record("NA")], [(None, "bad"), (float("nan"), None)])
    assert [row.cells[-4:] for row in open_source(path).records()] == [
        ("007", "CCO", "-10000.00123", "ok"),
        ("1e3", "C1CC", "", "bad"),
        ("NA", "CCO", "", ""),
    ]


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path, extension):
    path = tmp_path / f"out.{extension}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), open_writer(path, COLUMNS, ["y_pred"]) as writer:
        writer.write([record("a")], [(1.0, "ok")])
        raise KeyboardInterrupt
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "old")]


def test_formulas_stay_text_in_csv_and_numbers_stay_numbers(tmp_path):
    risky = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "-1;=2", "-3,=1"]
    plain = ["-3.45", "-3,45", "+5", "-1e-3", "-.5", "-", "a=b", " CCO"]
    rows = csv_rows(write(tmp_path / "safe.csv", risky + plain, -1e-7))[1:]
    assert [row[0] for row in rows] == ["'" + text for text in risky] + plain
    assert {row[2] for row in rows} == {"-1e-07"}
    rows = csv_rows(write(tmp_path / "raw.csv", risky, verbatim=True))[1:]
    assert [row[0] for row in rows] == risky


def test_cell_types_in_xlsx_and_parquet(tmp_path):
    names = ["=1+1", "#N/A", "007"]
    sheet = openpyxl.load_workbook(write(tmp_path / "out.xlsx", names)).active
    assert [(cell.value, cell.data_type) for cell in sheet["A"][1:]] == [(n, "s") for n in names]
    assert (sheet["C2"].value, sheet["C2"].data_type) == (1.5, "n")
    table = parquet.read_table(write(tmp_path / "out.parquet", names))
    assert (table["id"].to_pylist(), table["y_pred"].to_pylist()) == (names, [1.5] * 3)


def test_too_many_rows_for_a_sheet(tmp_path, monkeypatch):
    monkeypatch.setattr(xlsx, "MAX_ROWS", 3)
    write(tmp_path / "full.xlsx", "ab")
    with pytest.raises(MolstrideError, match=r"at most 2 rows.*\.csv"):
        write(tmp_path / "over.xlsx", "abc")
    assert [file.name for file in tmp_path.iterdir()] == ["full.xlsx"]


def test_an_unknown_extension_is_refused_at_once(tmp_path):
    with pytest.raises(MolstrideError, match=r"\.csv, \.tsv"):
        open_writer(tmp_path / "out.json", COLUMNS, [])


def test_stdout_gets_csv(capsys):
    write(None, ["é, 1"])
    assert capsys.readouterr().out == 'id,smiles,y_pred,pred_status\n"é, 1",CCO,1.5,ok\n'


def test_gzip_is_real_and_earlier_predictions_are_renamed(tmp_path):
    with open_writer(tmp_path / "out.csv.gz", ["y_pred", "smiles", "y_pred"], ["y_pred"]) as writer:
        writer.write([record("1")], [(2.0,)])
    text = gzip.decompress((tmp_path / "out.csv.gz").read_bytes())
    assert text == b"y_pred_input,smiles,y_pred\n1,CCO,2\n"


def test_text_cannot_break_sd_records(tmp_path):
    counts = "  0  0  0  0  0  0  0  0  0  0999 V2000"
    names = [
        "$$$$",
        "a\n\n$$$$\nb",
        "a\n\n>  <y_pred>\n9",
        "M  END",
        f"a\nb\nc\nd\n{counts}",
        ">10",
    ]
    path = write(tmp_path / "out.sdf", names)
    found = [(Chem.MolToSmiles(m), m.GetProp("y_pred")) for m in Chem.SDMolSupplier(str(path))]
    assert found == [("CCO", "1.5")] * len(names)
    ours = [record.cells[-4:] for record in open_source(path).records()]
    assert [cells[0].split() for cells in ours] == [name.split() for name in names]


def copy_to_sdf(location, path):
    source = open_source(location)
    records = list(source.records())
    with open_writer(path, [*source.columns, "y_pred"], ["y_pred"]) as writer:
        writer.write(records, [(1.0,)] * len(records))
    return records


def test_sdf_keeps_the_inputs_blocks(shared, tmp_path):
    before = copy_to_sdf(shared / "inputs/mixed-records.sdf", tmp_path / "out.sdf")
    after = list(open_source(tmp_path / "out.sdf").records())
    assert [record.cells for record in after] == [(*record.cells, "1") for record in before]
    assert all(
        a.structure == b.structure for a, b in zip(after, before, strict=True) if not b.problem
    )
    assert None not in list(Chem.SDMolSupplier(str(tmp_path / "out.sdf")))


def test_sdf_from_xyz_keeps_hydrogens_and_positions(shared, tmp_path):
    copy_to_sdf(shared / "inputs/labelled.extxyz", tmp_path / "out.sdf")
    water = Chem.SDMolSupplier(str(tmp_path / "out.sdf"), removeHs=False)[2]
    assert Chem.MolToSmiles(water) == "[H]O[H]"
    position = water.GetConformer().GetPositions()[2]
    assert position == pytest.approx([0.871790, 1.300792, 0.000693], abs=1e-4)


def test_sdf_from_xyz_has_the_bonds_of_small_rings_too(tmp_path):
    records, expected = [], []
    for row in qm9.read_qm9(qm9.TARGETS[:1], limit=100).records:
        atoms = [
            f"{'.H....CNOF'[z]} {x:.8f} {y:.8f} {w:.8f}"
            for z, (x, y, w) in zip(*qm9.atoms(*row.structure.in_qm9), strict=True)
        ]
        block = "\n".join([str(len(atoms)), "", *atoms, ""])
        records.append(row._replace(structure=Structure(block, "xyz")))
        expected.append(Chem.AddHs(Chem.MolFromSmiles(row.structure.text)).GetNumBonds())
    with open_writer(tmp_path / "out.sdf", ["id", "smiles"], []) as writer:
        writer.write(records, [()] * len(records))
    written = Chem.SDMolSupplier(str(tmp_path / "out.sdf"), removeHs=False)
    assert [mol.GetNumBonds() for mol in written] == expected


@given(
    names=st.lists(TEXT, min_size=1, max_size=5),
    value=st.floats(-1e5, 1e5),
    extension=st.sampled_from(["csv", "tsv.gz", "parquet", "xlsx"]),
)
def test_tables_come_back(tmp_path, names, value, extension):
    path = write(tmp_path / f"out.{extension}", names, value, verbatim=True)
    rows = [record.cells for record in open_source(path).records()]
    assert [row[0] for row in rows] == names
    assert float(rows[0][2]) == pytest.approx(value, rel=1e-9)
