"""Files as people save them give the table of a clean one, or a message that names the cure."""

import decimal
import io

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bayesest import DataError
from bayesest.cli.reader.cells import Role
from bayesest.cli.reader.files import Dialect, read_file

CLEAN = "site,dose,mass\nnorth,1,1250.5\nsouth,2,-0.25\nnorth,4,980\n"
TABLE = {"site": ["north", "south", "north"], "dose": [1, 2, 4], "mass": [1250.5, -0.25, 980]}
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
SPACED = CLEAN.replace(",", " ")
R_TABLE = '"site" "dose" "mass"\n"1" "north" 1 1250.5\n"2" "south" 2 -0.25\n"3" "north" 4 980\n'


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", used=list, role=Role.NUMBERS, named=("x",), **options):
        (path := tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_file(path, Dialect(**options), lambda table: dict.fromkeys(used(table), role), named)

    return read


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        SEMICOLONS,
        SEMICOLONS.replace("1250", "1.250"),
        SEMICOLONS.replace("1250", "1\u00a0250"),
        CLEAN.replace("1250.5", '"1,250.5"'),
        CLEAN.replace("-", "\u2212"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , "),
        CLEAN.replace("north,", '"north" ,'),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", "\n,,\n"),
        CLEAN.replace("\n", ",\n"),
        "\ufeff" + CLEAN,
        "# " + SPACED,
        "#" + SPACED,
        R_TABLE,
        R_TABLE.replace(" ", "\t"),
        "# " + SPACED + "# the end\n",
        CLEAN.replace(",", "\t").replace("5\n", "5\t\n"),
        '"",' + R_TABLE.replace(" ", ","),
        pd.DataFrame(TABLE).to_csv(),
    ],
)
def test_spellings_of_one_table(read, text):
    assert read(text).to_dict("list") == TABLE


@pytest.mark.parametrize(
    "title",
    ["Trial 7\n", "Trial 7,,\n,,\n", "Trial 7, by site\n\n", "# a\n# b, c, d\n", "Three word title\n"],
)
@pytest.mark.parametrize("text", [CLEAN, SPACED, "# " + SPACED, R_TABLE])
def test_a_title_is_skipped_aloud_and_lines_keep_their_numbers(read, title, text):
    first = title.count("\n") + 2
    with pytest.warns(UserWarning, match="title.*--header"):
        frame = read(title + text)
    assert frame.to_dict("list") == TABLE
    assert (frame.index.name, list(frame.index)) == ("line", [first, first + 1, first + 2])


def test_a_quoted_line_break_counts_as_a_line(read):
    assert list(read('note,x\n"two\nlines",1\nb,2\n').index) == [2, 4]


@pytest.mark.parametrize(
    ("text", "values"),
    [("3\n1\n2\n", [3, 1, 2]), ("Yes\nno\n", ["yes", "no"]), ("a\nb\na\n", ["a", "b", "a"])],
)
def test_no_header(read, text, values):
    with pytest.warns(UserWarning, match="Line 1 is read as data"):
        assert read(text).to_dict("list") == {"x1": values}


@pytest.mark.parametrize(
    ("text", "options", "values"),
    [
        ("x\n1,5\n2\n3,25\n", {}, [1.5, 2, 3.25]),
        ("x\n1.234\n2.345\n", {}, [1.234, 2.345]),
        ("x\n0.30000000000000004\n1e-300\n", {}, [0.1 + 0.2, 1e-300]),
        ("x\n1,234\n2,345\n", {"decimal": ","}, [1.234, 2.345]),
        ("x\n1,234\n2,345\n", {"decimal": "."}, [1234, 2345]),
        ("x;y\n1.234;0,5\n2.345;1\n", {}, [1234, 2345]),
        ("x\n1\n2\nx\n3\n", {}, [1, 2, 3]),
        ("x\nNone\nMild\nNone\n", {}, ["None", "Mild", "None"]),
        ("x\nAA\nAa\naa\n", {}, ["AA", "Aa", "aa"]),
        ("x\nAA\nAa\naa\nunknown\n", {}, ["AA", "Aa", "aa", "unknown"]),
        ("x\nType 1\nType 2\nType 1\n", {}, ["Type 1", "Type 2", "Type 1"]),
        ("x\n1 234\n2 345\n", {}, [1234, 2345]),
        ("x\n01\n02\n10\n", {}, [1, 2, 10]),
        ("x\n1\n2\n4\n8\n15\n", {"footer": 0}, [1, 2, 4, 8, 15]),
        ("x\n1\n-1\n1\n-1\n1\n1\n", {}, [1, -1, 1, -1, 1, 1]),
        ("x\n01\n1\n3+\n", {"labels": ("X",)}, ["01", "1", "3+"]),
        ("x,y\n1,a\n2,b\n3,Total\n", {"footer": 1}, [1, 2]),
        ("x,y\n1,a\n2,b\n3,Total\n", {"footer": 0}, [1, 2, 3]),
        ("a,1\nx,2020\n5,6\n", {"header": 2}, [5]),
        ("x\né\nb\n".encode("cp1252"), {"encoding": "cp1252"}, ["é", "b"]),
        ("x\n1\n2\n".encode("utf-16"), {"encoding": "utf-16"}, [1, 2]),
    ],
)
def test_values(read, text, options, values):
    assert read(text, **options)["x"].tolist() == values


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x\n1,234\n2,345\n", "'1,234' in line 2 .* ambiguous.*--decimal"),
        ("x;y\n1.234;a\n2.345;b\n", "'1.234' in line 2 .* ambiguous.*--decimal"),
        ("x\n950\n1.200\n", "'1.200' in line 3 .* ambiguous"),
        ("1,5\n2,5\n", "one number or two.*--decimal.*--sep"),
        ("x;y\n1,5;a\n2.5;b\n3,5;c\n", "'2.5' in line 3.*--decimal"),
        ("x,y\n1,a\n2,b\nabout 3,c\n", "'about 3' in line 4.*--na.*--labels"),
        ("x\n<5\n6\n7\n", "'<5' in line 2"),
        ("x\n#DIV/0!\n6\n7\n", "'#DIV/0!' in line 2"),
        ("x,y\n1%,a\n2%,b\n", "'1%' in line 2"),
        ("x,y\n1,2\n3,4,5\n6,7\n", "2 columns, but line 3 has 3"),
        ("x,y\n1,2\n3\n6,7\n", "2 columns, but line 3 has 1"),
        ("x,y\n1,2\n3,4\nSource: us\n", "--footer 1"),
        ("y,x\na,1\nb,2\nTotal,3\n", "Line 4.*--footer 1"),
        ("y,x\na,1\nSubtotal,1\nb,2\nc,2\nd,2\n", "Line 3.*--footer 0"),
        ('x,y\n1,"a\n2,b\n', "line 2.*quotation"),
        ("x,x\n1,2\n", "Several columns"),
        ("x\n1\n2\n4\n8\n15\n", "Line 6.*sum.*--footer 1"),
        pytest.param("x\n" + "1\n2\n" * 6000 + "18000\n", "Line 12002.*sum.*--footer 1", id="long sum"),
        ('x\n400.5\n300\n200\n500\n"1,400.5"\n', "Line 6.*sum"),
        ("Survey of 2024\ncolour\nred\nblue\nred\n", "title.*'colour' in line 2.*--header 2"),
        ("t y\n1 234\n2 345\n", "one number or two.*--sep space"),
        ("id,mass\n1,2,5\n2,3,7\n3,1,5\n", "2 columns, but line 2 has 3"),
        ("x\né\n".encode("cp1252"), "--encoding"),
        ("x\n1\n".encode("utf-16-le"), "--encoding"),
        ("", "no rows"),
        ("x,y\n", "no data"),
    ],
)
def test_refusals(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "message", "values"),
    [
        ("x\nEU\nNA\nEU\n", "'NA' in line 3.*--na", ["EU", "NA", "EU"]),
        ("x\nred\nRED \nred\nblue\n", "'RED' as 'red'.*--labels", ["red", "red", "red", "blue"]),
        ("Exported: today\nx\na\nb\na\n", "above line 2", ["a", "b", "a"]),
        ("Trial 7\nx\n1\n2\n", "above line 2", [1, 2]),
        ("x\n1\n  \n2\n", r"empty lines \(3\)", [1, 2]),
        ("x\n1\n\n2\n", r"empty lines \(3\)", [1, 2]),
        ("x\n1\n-2\n4\n-8\n-5\n", "Line 6.*--footer 1", [1, -2, 4, -8, -5]),
    ],
)
def test_judgements_are_announced(read, text, message, values):
    with pytest.warns(UserWarning, match=message):
        assert read(text)["x"].tolist() == values


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ('x\n1\n""\n2\n', {}),
        ("x,y\n1,a\n,b\n2,c\n", {}),
        ("x\n1\n#N/A\n2\n", {}),
        ("x\nyes\nNA\nno\n", {}),
        ("x\nEU\nNA\nAS\n", {"na": ("NA",)}),
        ("x\n1\n-999\n2\n", {"na": ("-999",)}),
    ],
)
def test_missing_values(read, text, options):
    assert read(text, **options)["x"].isna().to_dict() == {2: False, 3: True, 4: False}


def test_doubts_about_unused_columns_do_not_matter(read):
    assert read("x;y;z\n1;1.234;NA\n2;2.345;EU\n", used=lambda frame: ["x"])["x"].tolist() == [1, 2]


def test_workbook(read):
    rows = [list(TABLE), *zip(*TABLE.values(), strict=True)]
    with pytest.warns(UserWarning, match="title"):
        frame = read(workbook(a=[[None, "Trial 7"], [], *([None, *row] for row in rows)]), "data.XLSX")
    assert (frame.to_dict("list"), list(frame.index)) == (TABLE, [4, 5, 6])
    two = workbook(a=rows, b=[["x"], [1.234], [2.345]])
    with pytest.raises(DataError, match="--sheet, from: a, b"):
        read(two, "data.xlsx")
    assert read(two, "data.xlsx", sheet="B", decimal=",")["x"].tolist() == [1.234, 2.345]


def test_parquet(read):
    frame = pd.DataFrame(TABLE).assign(mass=list(map(decimal.Decimal, TABLE["mass"]))).set_index("site")
    found = read(frame.to_parquet(), "data.parquet")
    assert (found.to_dict("list"), found["mass"].dtype) == (TABLE, float)


@pytest.mark.parametrize("name", ["data.xlsx", "data.parquet"])
def test_a_file_that_is_not_what_its_name_says(read, name):
    with pytest.raises(DataError, match="Cannot read"):
        read(CLEAN, name)


@pytest.mark.parametrize("form", ["%.18e", "%d", "%8.2f"])
@pytest.mark.parametrize("names", ["t y", "t"])
def test_what_numpy_writes(read, form, names):
    table = pd.DataFrame({"t": [1, 2, 3], "y": [500, 700, 120]})[names.split()]
    np.savetxt(buffer := io.BytesIO(), table, fmt=form, header=names)
    assert read(buffer.getvalue()).to_dict("list") == table.to_dict("list")


def test_row_names(read):
    assert read('"x"\n"1" 2.5\n"2" 4\n"3" 1\n').to_dict("list") == {"x": [2.5, 4, 1]}
    for text in ('"g"\n"1" "a"\n"2" "b"\n', '"","g"\n"1","a"\n"2","b"\n'):
        assert read(text).to_dict("list") == {"g": ["a", "b"]}
    for text in (R_TABLE.replace('"', ""), R_TABLE.replace(" ", ",")):
        with pytest.warns(UserWarning, match="one name short"):
            assert read(text).to_dict("list") == TABLE
    assert read("x\ty\n1\t5\t\n2\t4\t\n").to_dict("list") == {"x": [1, 2], "y": [5, 4]}
    assert read(",y\n1990,2\n1991,5\n", named=["x1"])["x1"].tolist() == [1990, 1991]


@pytest.mark.parametrize(
    ("text", "message"),
    [("green\nred\nblue\nred\n", "'green'.*--header 0"), ("Survey\ncolour\nred\nred\n", "title.*--header 2")],
)
def test_the_first_line_above_labels_is_not_taken_in_silence(read, text, message):
    with pytest.warns(UserWarning, match=message):
        read(text)


def test_a_workbook_s_numbers_stay_as_typed(read):
    def column(*cells, **options):
        return read(workbook(a=[["x"], *([cell] for cell in cells)]), "data.xlsx", **options)["x"]

    assert column(1.234, 2.125, 3, "1,5").tolist() == [1.234, 2.125, 3, 1.5]
    assert column(1.234, "1.234", decimal=",").tolist() == [1.234, 1234]
    assert column(1, "#N/A", 2, "#DIV/0!").isna().tolist() == [False, True, False, True]
    assert column("a", "#N/A", "a").isna().tolist() == [False, True, False]
    assert column("02139", 10001, role=Role.LABELS).tolist() == ["02139", "10001"]
    with pytest.raises(DataError, match="ambiguous"):
        column(1.5, "1,234")
    with pytest.raises(DataError, match="rounded the label in line 2"):
        column(10**18 + 1, 10**18 + 2, role=Role.LABELS)


@pytest.mark.parametrize("kind", [pa.int64(), pa.decimal128(20)])
def test_long_ids_in_parquet(read, kind):
    ids = [10**18 + 1, 10**18 + 2, None]
    pq.write_table(pa.table({"id": pa.array(ids, kind)}), buffer := io.BytesIO())
    assert read(buffer.getvalue(), "data.parquet")["id"].tolist() == ids


@pytest.mark.filterwarnings("ignore:.*kept apart")
@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(labels=st.lists(st.from_regex(r"[013]{1,20}(\.[01]{1,2})?", fullmatch=True), min_size=2, max_size=6))
def test_labels_are_equal_only_if_they_are_written_alike(read, labels):
    found = read("\n".join(["x", *labels]), role=Role.LABELS, footer=0)["x"]
    assert pd.factorize(found)[0].tolist() == pd.factorize(np.array(labels))[0].tolist()
