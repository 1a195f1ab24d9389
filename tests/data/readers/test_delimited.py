import contextlib
import csv
import gzip
import io
import subprocess
import sys
import tracemalloc

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from molstride.data.readers import ReadOptions, expected_rows, find_column, open_source
from molstride.data.records import MAX_RECORD_CHARS
from molstride.errors import MolstrideError

SMILES = ["CCO", "c1ccccc1", "CC(=O)O", "CCN", "C[C@H](N)C(=O)O", "[Na+].[Cl-]"]
BODY = "CCO,1.5\nCCN,2.5\nCCC,3.5\n"
CELLS = [("CCO", "1.5"), ("CCN", "2.5"), ("CCC", "3.5")]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def read(content, name="data.csv", **options):
        path = folder / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        source = open_source(path, ReadOptions(**options))
        return source, list(source.records())

    return read


def cells(records):
    return [record.cells for record in records]


def test_rows_are_counted_ahead_only_where_that_is_cheap(read):
    assert expected_rows(read("smiles,y\n" + BODY)[0]) == expected_rows(read(BODY)[0]) == 3
    assert expected_rows(read(gzip.compress(BODY.encode()), "data.csv.gz")[0]) is None


@pytest.mark.parametrize("name", ["spreadsheet-export.csv", "unicode-text.txt", "no-header.csv"])
def test_saved_differently_equals_the_clean_file(shared, name):
    with open(shared / "inputs/clean.csv") as file:
        clean = [tuple(row) for row in csv.reader(file)][1:]
    records = open_source(shared / "inputs" / name).records()
    found = [(r.structure.text, r.cells[-1].replace(",", ".").replace("−", "-")) for r in records]
    assert found == clean


@pytest.mark.parametrize(
    "name", ["delaney-processed", "SAMPL", "Lipophilicity", "BBBP", "bace", "tox21"]
)
def test_published_files_equal_the_csv_module(shared, name):
    path = shared / f"data/published/{name}.csv"
    with open(path, newline="") as file:
        header, *rows = map(tuple, csv.reader(file))
    source = open_source(path)
    assert source.structure_column == ("mol" if name == "bace" else "smiles")
    assert source.columns == tuple(name.strip() for name in header)
    assert cells(source.records()) == rows


def test_ids_stay_as_typed_and_an_empty_structure_is_a_record(read):
    _, records = read("id,smiles\n007,C\n\n,\nNA, CCO \n1e3,\n")
    assert cells(records) == [("007", "C"), ("NA", " CCO "), ("1e3", "")]
    assert [record.line for record in records] == [2, 5, 6]


@pytest.mark.parametrize(
    "top",
    [
        "",
        "My results\n\n",
        "List of SMILES,\n",
        "sep=,\n",
        "Exported by,Ann\nRows,3\n\n",
        "# made with one tool, and another\n",
        "Identity,Measured\n",
        '"An open quote\n',
    ],
)
def test_rows_above_the_header_are_passed_over(read, top):
    source, records = read(top + "smiles,y\n" + BODY)
    assert source.columns == ("smiles", "y")
    assert cells(records) == CELLS


@pytest.mark.parametrize(
    ("top", "columns"),
    [
        ("compound,pIC50\n", ("compound", "pIC50")),
        ("Exported by,Ann\n\ncompound,y\n", ("compound", "y")),
        (",logS\n", ("column_1", "logS")),
        ("SMILES,254\n", ("SMILES", "254")),
        ("smiles,y,\n", ("smiles", "y")),
    ],
)
def test_headers(read, top, columns):
    source, records = read(top + BODY)
    assert (source.columns, cells(records)) == (columns, CELLS)


@pytest.mark.parametrize("first", ["C1CC,n.d.", "oops,-1.0", ",2", "CC O,<3", "C1CC,"])
def test_a_faulty_first_row_is_not_taken_for_a_header(read, first):
    source, records = read(first + "\n" + BODY)
    assert source.columns == ("column_1", "column_2")
    assert cells(records) == [tuple(first.split(",")), *CELLS]


def test_a_note_that_speaks_of_smiles_is_not_a_header(read):
    source, records = read("mol,y,note\nC1CC,1,bad SMILES\nCCO,2,\nCCN,3,\n")
    assert (source.columns, len(records)) == (("mol", "y", "note"), 3)


@pytest.mark.parametrize("first", ["CC O", "CCO₂", "C1CC"])
def test_a_list_of_smiles_keeps_a_mistyped_first_one(read, first):
    assert cells(read(first + "\nCCO\nCCN\n")[1]) == [(first,), ("CCO",), ("CCN",)]


def test_a_code_fence_is_not_a_row(read):
    assert cells(read(f"```csv\nsmiles,y\n{BODY}```\n")[1]) == CELLS


def test_header_flags_overrule_detection(read):
    assert read("compound,2024\n" + BODY, header=True)[0].columns == ("compound", "2024")
    assert len(read("smiles,y\n" + BODY, header=False)[1]) == 4


def test_repeated_and_blank_names_become_unique(read):
    source, _ = read(" smiles ,y,y,,y_2\nCCO,1,2,3,4\n")
    assert source.columns == ("smiles", "y", "y_3", "column_4", "y_2")


@pytest.mark.parametrize("header", ["smiles,y", "compound,y"])
def test_unquoted_decimal_commas_are_never_read_as_two_numbers(read, header):
    source, records = read(header + "\nCCO,-3,45\nCCN,1,5\nCCC,2\n")
    assert len(source.columns) == 2
    assert cells(records) == [("CCO", "-3,45"), ("CCN", "1,5"), ("CCC", "2")]
    assert [bool(record.problem) for record in records] == [True, True, False]


def test_a_decimal_comma_cannot_hide_in_an_empty_last_cell(read):
    _, records = read("smiles,y,note\nCCO,1.5,\nCCN,-3,45,\nCCC,2.5,\n")
    assert [bool(record.problem) for record in records] == [False, True, False]
    _, records = read("smiles,y,note\nCCO,1,5,\nCCN,-3,45,\nCCC,2,5,\n")
    assert all(record.problem for record in records)


def test_rows_may_all_end_with_a_separator(read):
    assert cells(read("smiles,y\n" + BODY.replace("\n", ",\n"))[1]) == CELLS


@pytest.mark.parametrize(
    ("text", "separator", "first"),
    [
        ("CCO;1,5\nCCN;2,5\n", "semicolon", ("CCO", "1,5")),
        ("CCO\t1,5\nCC O\t2,5\n", "tab", ("CCO", "1,5")),
        ("smiles|y\nCCO|1\n", "pipe", ("CCO", "1")),
        ("id smiles y\na  CCO  1\nb  CCN  2\n", "space", ("a", "CCO", "1")),
        ("smiles\nC[C@H](N)O |&1:1|\nC[C@H](N)F |&1:1|\n", "comma", ("C[C@H](N)O |&1:1|",)),
        ("smiles\nCC O\nCC N\nCC F\n", "comma", ("CC O",)),
        ('name, smiles\n"a, b", "CCO"\n', "comma", ("a, b", "CCO")),
    ],
)
def test_separators(read, text, separator, first):
    source, records = read(text)
    assert (source.detected["separator"], records[0].cells) == (separator, first)


@pytest.mark.parametrize("last", ["d,CCF,4", 'd 5",CCF,4', '"d",CCF,4'])
def test_an_unclosed_quote_costs_only_its_own_row(read, last):
    _, records = read(f'id,smiles,y\na,CCO,1\n"b,CCN,2\nc,CCC,3\n{last}\n')
    assert [record.structure.text for record in records] == ["CCO", "CCN", "CCC", "CCF"]
    assert [record.line for record in records if record.problem] == [3]


def test_a_cell_may_span_lines(read):
    _, records = read('smiles,y,note\nCCO,1,"one\n\ntwo, three, ""four"""\nCCN,2,"dry" THF\n')
    assert cells(records) == [("CCO", "1", 'one\n\ntwo, three, "four"'), ("CCN", "2", '"dry" THF')]
    assert [record.line for record in records] == [2, 5]


def test_flags_and_symbols_do_not_compete_with_the_structure(read):
    source, _ = read("ok,metal,land,mol\nN,C,NO,CCO\nY,N,CN,c1ccccc1\nN,O,CO,C\n")
    assert source.structure_column == "mol"
    assert read("smiles_length,SMILES\n3,CCO\n")[0].structure_column == "SMILES"


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a,b\nCCO,CCN\nCCC,CCF\n", {}, "'a', 'b'.*--smiles-column"),
        ("smiles,solvent_smiles\nCCO,O\n", {}, "'smiles', 'solvent_smiles'"),
        ("name,ok,y\nethanol,N,1\nwater,Y,2\n", {}, "no column of SMILES"),
        ("smiles,y\nCCO,1\n", {"smiles_column": "smilse"}, "Did you mean 'smiles'"),
        ("", {}, "is empty"),
        (" \n,,\n", {}, "is empty"),
        ("smiles\nCCO\n", {"separator": "ab"}, "--separator"),
        ("smiles\nCCO\n", {"encoding": "hex"}, "--encoding"),
        ("smiles\nCCO\n", {"format": "docx"}, "--format"),
        ("smiles,id\nCCO,é\n", {"encoding": "ascii"}, "--encoding"),
        ("smiles,id\nCCO,этанол\n".encode("cp1251"), {}, "line 2.*--encoding"),
        (b"\xd0\xcf\x11\xe0" + bytes(100), {}, "Save it as xlsx"),
        (bytes(range(256)) * 4, {}, "not a text file"),
        (gzip.compress(BODY.encode() * 50_000)[:-20], {}, "cut-short gzip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_name_cause_and_remedy(read, content, options, message):
    with pytest.raises(MolstrideError, match=message):
        read(content, **options)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(MolstrideError, match=r"nothing\.csv: No such file"):
        open_source(tmp_path / "nothing.csv")


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_encodings(read, encoding):
    source, records = read("smiles,Größe µM\r\nCCO,é\r\n".encode(encoding))
    assert (source.columns, cells(records)) == (("smiles", "Größe µM"), [("CCO", "é")])


def test_the_first_accent_may_come_late(read):
    _, records = read(("smiles,y\n" + BODY * 10_000 + "CCO,5 µM\n").encode("cp1252"))
    assert records[-1].cells == ("CCO", "5 µM")


def test_a_file_of_labels_needs_no_structure(read):
    source, records = read("Batch 7\n\nid;y\n001;1,5\n002;2,5\n", needs_structure=False)
    assert (source.columns, source.structure_column) == (("id", "y"), None)
    assert cells(records) == [("001", "1,5"), ("002", "2,5")]
    source, records = read("id,class\na,active\n\nb,inactive\n", needs_structure=False)
    assert (source.columns, len(records)) == (("id", "class"), 2)


def test_find_column():
    assert find_column("a", ["A", "a"]) == 1
    assert find_column(" log  s", ["x", "Log S"]) == 1
    with pytest.raises(MolstrideError, match="'Ab', 'aB'"):
        find_column("ab", ["Ab", "aB"])


def test_a_huge_line_is_refused_in_bounded_memory(tmp_path):
    path = tmp_path / "huge.csv.gz"
    text = "smiles,y\nCCO,1\n" + "C" * (40 * MAX_RECORD_CHARS) + ",2\nCCN,3\n"
    path.write_bytes(gzip.compress(text.encode(), 1))
    source = open_source(path)
    tracemalloc.start()
    records = list(source.records())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [record.line for record in records if record.problem] == [3]
    assert records[2].cells == ("CCN", "3")
    assert peak < 10 * MAX_RECORD_CHARS


def test_standard_input_yields_records_before_it_ends():
    script = (
        "from molstride.data.readers import open_source\n"
        "records = open_source('-').records()\n"
        "print(next(records).cells, flush=True)\n"
        "print(1 + sum(1 for _ in records))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as child:
        child.stdin.write("smiles,y\n" + BODY * 4_000)
        child.stdin.flush()
        assert child.stdout.readline() == "('CCO', '1.5')\n"
        assert child.communicate(BODY)[0] == "12003\n"


TEXT = st.text(st.sampled_from('ab ,;\t"\n|é字#0.'), max_size=8)


@given(
    rows=st.lists(st.tuples(TEXT, st.sampled_from(SMILES), TEXT), min_size=1, max_size=8),
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    zipped=st.booleans(),
)
def test_what_the_csv_module_writes_comes_back(
    read, rows, separator, quoting, ending, encoding, zipped
):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=ending)
    writer.writerows([("id", "smiles", "note"), *rows])
    content = text.getvalue().encode(encoding)
    source, records = read(gzip.compress(content) if zipped else content)
    assert cells(records) == rows
    assert not any(record.problem for record in records)
    assert list(source.records()) == records


@example(junk=["", '",', '"'])
@given(junk=st.lists(st.text(st.sampled_from('"",, x1'), max_size=8), min_size=3, max_size=3))
def test_junk_in_a_row_leaves_the_other_rows_whole(read, junk):
    lines = [f"{text},CCCl,9\n{name},CCO,1" for text, name in zip(junk, "abc", strict=True)]
    _, records = read("id,smiles,y\n" + "\n".join(lines) + "\n")
    assert [(r.cells, r.problem) for r in records[1::2]] == [((n, "CCO", "1"), None) for n in "abc"]


@given(
    parts=st.lists(
        st.sampled_from([*',;\t|" \n\r\0#é', "\n", "smiles", "CCO", "1.5"]), max_size=40
    ),
    name=st.sampled_from(["x.csv", "x.smi", "x.txt"]),
    header=st.sampled_from([None, True, False]),
    needs_structure=st.booleans(),
)
def test_any_text_gives_aligned_records_or_a_message(read, parts, name, header, needs_structure):
    with contextlib.suppress(MolstrideError):
        source, records = read("".join(parts), name, header=header, needs_structure=needs_structure)
        assert all(len(record.cells) == len(source.columns) for record in records)
        assert len(set(source.columns)) == len(source.columns)


@pytest.mark.parametrize("name", ["x.smi", "x.txt"])
def test_smiles_files_keep_names_whole(read, name):
    text = "# note\nCCO ethanol\nc1ccccc1\tbenzene\nCC(=O)O acetic acid\n\nCCN\nCF |$;F$| a, b\n"
    source, records = read(text, name)
    assert source.columns == ("smiles", "name")
    assert cells(records) == [
        ("CCO", "ethanol"),
        ("c1ccccc1", "benzene"),
        ("CC(=O)O", "acetic acid"),
        ("CCN", ""),
        ("CF |$;F$|", "a, b"),
    ]


@pytest.mark.parametrize(
    ("text", "columns", "first"),
    [
        ("SMILES id\nCCO a b\n", ("SMILES", "id"), ("CCO", "a b")),
        ("smiles id y\nCCO a 1\n", ("smiles", "id", "y"), ("CCO", "a", "1")),
        ("smiles,y\nCCO,1\n", ("smiles", "y"), ("CCO", "1")),
        ("id\tsmiles\na\tCCO\n", ("id", "smiles"), ("a", "CCO")),
        ("CCO\ta b\t1\nCCN\tc\t2\n", ("column_1", "column_2", "column_3"), ("CCO", "a b", "1")),
        ("C1CC bad\nCCO good\n", ("smiles", "name"), ("C1CC", "bad")),
    ],
)
def test_smiles_files_with_headers_and_columns(read, text, columns, first):
    source, records = read(text, "x.smi")
    assert (source.columns, records[0].cells) == (columns, first)


@pytest.mark.parametrize("other", ["smiles,b,a", "SMILES,a,c"])
def test_rows_under_a_second_header_are_not_read_as_the_firsts(read, other):
    body = "CCO,1,2\nCCN,3,4\n"
    _, records = read(f"smiles,a,b\n{body}{other}\n{body}SMILES, A ,b\n{body}")
    foreign = "the header on line 4 names other columns"
    expected = [None, None, foreign, foreign, foreign, "the header again", None, None]
    assert [record.problem for record in records] == expected


def test_a_row_of_units_that_repeats_a_name_is_not_a_second_header(read):
    _, records = read(f"smiles,IC50\nsmiles,nM\n{BODY}")
    assert [record.cells for record in records if not record.problem][-3:] == CELLS
