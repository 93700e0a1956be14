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
    def read(content, blocks=None, drop=False, **layout):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, Layout(**layout), blocks=blocks, drop=drop)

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
        lambda text: text.replace(",", "\t\t"),
        lambda text: text.replace(",", "\t\t", 2).replace(",", "\t"),
        lambda text: text.replace(",", " \t "),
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
        ("rownames,a,b\n1,1.5,-2\n2,0.1,1200.5\n3,7,3\n", "row names"),
        ("Unnamed: 0,a,b\n0,1.5,-2\n1,0.1,1200.5\n2,7,3\n", "row names"),
        ("a,b,kind\n" + BODY.replace("\n", ",x\n"), "no number: column 'kind'"),
        (BODY.replace("\n", ",setosa\n"), "no number: column 3"),
        ("day,a,b\n" + "".join(f"2024-01-05,{row}\n" for row in BODY.split()), "no number: column 'day'"),
        ("id,a,b\n" + "".join(f"P0{row[0]},{row}\n" for row in BODY.split()), "no number: column 'id'"),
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
        ("sep=,\n" + BODY, "title", {"skip_lines": 1}),
        ("Results,2024\n" + CLEAN, "title", {"skip_lines": 1}),
        ("a,2024\n" + BODY, "header or a row of data", {"header": True}),
        ("0,1\n" + BODY, "header or a row of data", {"header": True}),
        ("2019,2020\n" + BODY, "header or a row of data", {"header": True}),
        (",b\n" + BODY, "row names or data", {"row_names": False}),
        ("a,b,cost\n" + BODY.replace("\n", ",$5\n"), "'cost'.*--columns", {"columns": "a,2"}),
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
        (CLEAN + "\n4,\n", "line 6, column 'b': a value is missing"),
        (CLEAN + "1,200.5,4\n", "line 5, has 3 cells"),
        ("a,b\ncm,kg\n" + BODY, "line 2.*units"),
        ("a\n1,5\n2,5\n", "line 1.*--decimal-comma"),
        (CLEAN + "1e999,1\n", "'1e999' is not a finite"),
        (CLEAN + "nan,nan\n", "line 5, column 'a': a value is missing"),
        ("a,b\n1.5,x\n2.5,3\n3.5,y\n", "line 2, column 'b': 'x' is not a number"),
        ("a,b\n1.5,12 kg\n2.5,3 kg\n", "'12 kg' is not a number"),
        ("name,a\nx,1\ny,2\nTotal,3\n", "'Total'"),
        ("a b c\n1 2 3\n4 5\n6 7 8\n", "line 3, has 2 cells"),
        ("a\tb\tc\n1\t2\t3\n4\t\t6\n", "line 3, column 'b': a value is missing"),
        ("1\t\t2\n\t3\t4\n5\t6\t\n", "a value is missing"),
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
        assert read("2010,2020\n" + "0.5,1.5\n" * 3).values[0].tolist() == [2010, 2020]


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


@pytest.mark.parametrize("words", [("TRUE", "FALSE"), ("True", "False"), ("true", "0"), ('"TRUE"', " FALSE ")])
@pytest.mark.parametrize("header", ["", "a,b\n"])
def test_true_and_false_are_one_and_zero(read, header, words):
    assert read(header + "1.5,{}\n2.5,{}\n".format(*words)).values.tolist() == [[1.5, 1], [2.5, 0]]


def test_a_gap_in_a_single_column_is_counted(read):
    with pytest.warns(ExactFLWarning, match="1 of them"):
        table = read("a\n1.5\n\n2.5\n\n\n")
    assert (table.values.tolist(), table.dropped) == ([[1.5], [2.5]], 1)


def test_values_that_rise_are_data(read):
    rows = [[year - 1949, year, 3 * year % 7] for year in range(1950, 1960)]
    body = "".join(f"{number},{year},{calls}\n" for number, year, calls in rows)
    with pytest.warns(ExactFLWarning, match="row names"):
        assert read("rownames,year,calls\n" + body).values.tolist() == [row[1:] for row in rows]
    with pytest.warns(ExactFLWarning, match="'dose' is used as data"):
        assert read("dose,year,calls\n" + body).values.tolist() == rows
    assert read("dose,year,calls\n" + body, row_names=True).names == ["year", "calls"]
    with pytest.warns(ExactFLWarning, match="column 2 is used as data"):
        read("a,,b\n0.5,1,2\n0.25,2,7\n")


def test_incomplete_rows_are_dropped_and_counted_but_spoiled_ones_are_not(read):
    text = "a,b,note,site\n1.5,-2,,x\nNA,1,ok,x\n0.1,1200.5,ok,y\n2,,ok,y\n4,4,ok,\n7,3,ok,z\n"
    with pytest.warns(ExactFLWarning, match="dropped 3 of 6"):
        table = read(text, columns="a,b", blocks="site", drop=True)
    assert (table.values.tolist(), table.blocks.tolist(), table.dropped) == (VALUES, ["x", "y", "z"], 3)
    for cell in ("oops", "inf"):
        with pytest.raises(InvalidArgument, match=f"line 8, column 'a': '{cell}'"):
            read(f"{text}{cell},1,ok,z\n", columns="a,b", drop=True)


@pytest.mark.parametrize(
    ("columns", "row"), [("2-4", [1, 2, 3]), ("5,2-3", [4, 1, 2]), ("b,4-5", [2, 3, 4]), (" 4 - 5, b", [3, 4, 2])]
)
def test_columns_count_the_files_own_and_names_may_repeat(read, columns, row):
    assert read(",a,b,a,c\n0,1,2,3,4\n", columns=columns).values.tolist() == [row]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [("a", "position: 2, 4"), ("1-2", "row names"), ("4-6", "1 to 5"), ("3-2", "no column"), ("b,3", "twice")],
)
def test_columns_that_are_unclear(read, columns, cause):
    with pytest.raises(InvalidArgument, match=cause):
        read(",a,b,a,c\n0,1,2,3,4\n", columns=columns)


def test_npy_files(tmp_path):
    path = tmp_path / "table.npy"
    np.save(path, np.array(VALUES))
    assert read_table(path, Layout(columns="2")).values.tolist() == [[-2.0], [1200.5], [3.0]]
    assert read_table(path, Layout(columns="2,1")).values.tolist() == [row[::-1] for row in VALUES]
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(InvalidArgument, match="not a whole"):
        read_table(path, Layout())
    np.save(path, np.array([{}]))
    with pytest.raises(InvalidArgument, match="objects"):
        read_table(path, Layout())
