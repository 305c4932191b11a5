"""Files as people save them give the table of a clean one, or a message that names the cure."""

import decimal
import io
import warnings

import openpyxl
import pandas as pd
import pytest

from bayesest import DataError
from bayesest.cli.reader.files import Dialect, read_file

CLEAN = "site,dose,mass\nnorth,1,1250.5\nsouth,2,-0.25\nnorth,4,980\n"
TABLE = {"site": ["north", "south", "north"], "dose": [1, 2, 4], "mass": [1250.5, -0.25, 980]}
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", used=list, **options):
        (path := tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_file(path, Dialect(**options), used)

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
    ],
)
def test_spellings_of_one_table(read, text):
    assert read(text).to_dict("list") == TABLE


@pytest.mark.parametrize(
    "title", ["Trial 7\n", "Trial 7,,\n,,\n", "Trial 7, by site\n\n", "# a\n# b, c, d\n"]
)
def test_a_title_is_skipped_aloud_and_lines_keep_their_numbers(read, title):
    first = title.count("\n") + 2
    with pytest.warns(UserWarning, match="title.*--header"):
        frame = read(title + CLEAN)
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
        ("x\n1\n2\n4\n8\n15\n", "Line 6.*--footer 1", [1, 2, 4, 8, 15]),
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
    with warnings.catch_warnings(action="ignore"):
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
