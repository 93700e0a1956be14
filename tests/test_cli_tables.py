"""Tables as people and programs save them give the clean file's numbers, or a message that names the cause."""

import numpy as np
import pytest

from exactfl import ExactFLWarning, InvalidArgument
from exactfl.cli.cells import Layout
from exactfl.cli.tables import read_table

VALUES = [[1.5, -2.0], [0.1, 1200.5], [7.0, 3.0]]
BODY = "1.5,-2\n0.1,1200.5\n7,3\n"
CLEAN = "a,b\n" + BODY
DECIMAL_COMMAS = BODY.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, columns=None, blocks=None, **layout):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, Layout(**layout), columns=columns, blocks=blocks)

    return read


@pytest.mark.parametrize("header", ["", "a,b\n"])
@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: "\ufeff" + text,
        lambda text: text.rstrip(),
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", ", "),
        lambda text: "  " + text.replace(",", "   ").replace("\n", "\n  "),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", "\n\n"),
        lambda text: text.replace("\n", ",\n"),
        lambda text: '"' + text.rstrip().replace(",", '","').replace("\n", '"\n"') + '"',
    ],
)
def test_harmless_changes(read, header, change):
    table = read(change(header + BODY))
    assert table.values.tolist() == VALUES
    assert table.names == (["a", "b"] if header else None)


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("Results of 2024\n\n" + CLEAN, "title"),
        ("sep=;\n" + CLEAN.replace(",", ";"), "title"),
        (CLEAN + ",\n,\n", "all empty"),
        ('"","a","b"\n"1",1.5,-2\n"2",0.1,1200.5\n"3",7,3\n', "row names"),  # R's write.csv
        ('"a" "b"\n"4" 1.5 -2\n"2" 0.1 1200.5\n"9" 7 3\n', "row names"),  # R's write.table
        (",0,1\n0,1.5,-2\n1,0.1,1200.5\n2,7,3\n", "row names"),  # pandas
        ("...1,a,b\n1,1.5,-2\n2,0.1,1200.5\n3,7,3\n", "row names"),  # readr
    ],
)
def test_what_is_set_aside_is_reported(read, text, note):
    with pytest.warns(ExactFLWarning, match=note):
        assert read(text).values.tolist() == VALUES


@pytest.mark.parametrize(
    ("content", "cause", "options"),
    [
        (DECIMAL_COMMAS, "line 1.*--decimal-comma", {"decimal_comma": True}),
        ("a;b\n" + DECIMAL_COMMAS, "line 2.*--decimal-comma", {"decimal_comma": True}),
        ("Results\n" + BODY, "title", {"skip_lines": 1}),
        ("Results,2024\n" + CLEAN, "title", {"skip_lines": 1}),
        ("a,2024\n" + BODY, "header or a row of data", {"header": True}),
        ("0,1\n" + BODY, "header or a row of data", {"header": True}),
        ('"1",1.5,-2\n"2",0.1,1200.5\n"3",7,3\n', "row numbers", {"row_names": True}),
        ("X,a,b\n1,1.5,-2\n2,0.1,1200.5\n3,7,3\n", "row numbers", {"row_names": True}),
        (",b\n" + BODY, "row names or data", {"row_names": False}),
        ("a,b,kind\n" + BODY.replace("\n", ",x\n"), "'kind'.*--columns", {"columns": ["a", "2"]}),
        (CLEAN.encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
        (CLEAN.replace(",", "|"), "not a number", {"separator": "|"}),
    ],
)
def test_a_doubtful_file_is_refused_until_an_option_settles_it(read, content, cause, options):
    with pytest.raises(InvalidArgument, match=cause):
        read(content)
    assert read(content, **options).values.tolist() == VALUES


@pytest.mark.parametrize(
    "spoiled", ["NA", "n/a", "nan", "inf", "#DIV/0!", "−1.5", "(1.5)", "about 1.5", "1.5kg", "1_5"]
)
@pytest.mark.parametrize("rest", ["\n1.5\n2.5\n", ",2\n" + BODY, ",NA\n" + BODY, ",\n" + BODY])
def test_a_spoiled_first_row_is_not_taken_for_a_header(read, spoiled, rest):
    with pytest.raises(InvalidArgument, match="line 1"):
        read(spoiled + rest)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("a,a\n" + BODY, "several columns named 'a'"),
        (CLEAN + "\n4,\n", "line 6, column 'b': a value is missing"),
        (CLEAN + "1,200.5,4\n", "line 5, has 3 cells"),
        ("a,b\ncm,kg\n" + BODY, "line 2.*units"),
        ("a\n1,5\n2,5\n", "line 2, has 2 cells"),
        (CLEAN + "1e999,1\n", "'1e999' is not a finite"),
        (CLEAN + "nan,nan\n", "line 5, column 'a': a value is missing"),
        ("a,b\n1.5,TRUE\n2.5,FALSE\n", "'TRUE' is not a number"),
        (CLEAN + "1.5\x002,3\n", "NUL"),
        (CLEAN + '"1,2\n3,4\n', "EOF inside string"),
    ],
)
def test_faults_are_located(read, text, cause):
    with pytest.raises(InvalidArgument, match=cause):
        read(text)


@pytest.mark.parametrize(
    ("row", "cause"),
    [("4,x", ", column 'b': 'x'"), ("4", ", column 'b': a value"), ("4,5,6", ", has 3"), ("4,5,,,,6", ", has 6")],
)
def test_a_fault_far_down_is_located(read, row, cause):
    with pytest.raises(InvalidArgument, match=f"line 4002{cause}"):
        read("a,b\n" + (BODY + "\n") * 1000 + row + "\n" + BODY)


def test_a_first_row_of_years_is_kept_but_reported(read):
    with pytest.warns(ExactFLWarning, match="--header"):
        assert read("2019,2020\n" + "0.5,1.5\n" * 3).values[0].tolist() == [2019, 2020]


def test_a_point_among_decimal_commas_is_not_guessed(read):
    with pytest.raises(InvalidArgument, match="thousands"):
        read("1.234;2,5\n1;2\n", decimal_comma=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("mark", ".,")
def test_every_digit_is_read(read, mark):
    rng = np.random.default_rng(0)
    values = rng.standard_cauchy((2000, 3)) * 10.0 ** rng.integers([0, -20, -323], [1, 20, 300], (2000, 3))
    text = "\n".join(";".join(map(repr, row)) for row in values.tolist())
    assert np.array_equal(read(text.replace(".", mark), decimal_comma=mark == ",").values, values)


@pytest.mark.parametrize(("labels", "blocks"), [("10 9 10", [10, 9, 10]), ("01 1 1.0", ["01", "1", "1.0"])])
def test_block_labels_are_read_as_written(read, labels, blocks):
    table = read("a,site\n" + "".join(f"0.5,{label}\n" for label in labels.split()), blocks="site")
    assert table.blocks.tolist() == blocks


def test_npy_files(tmp_path):
    path = tmp_path / "table.npy"
    np.save(path, np.array(VALUES))
    assert read_table(path, Layout(), columns=["2"]).values.tolist() == [[-2.0], [1200.5], [3.0]]
    assert read_table(path, Layout(), columns=["2", "1"]).values.tolist() == [row[::-1] for row in VALUES]
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(InvalidArgument, match="not a whole"):
        read_table(path, Layout())
    np.save(path, np.array([{}]))
    with pytest.raises(InvalidArgument, match="objects"):
        read_table(path, Layout())
