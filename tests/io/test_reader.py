"""Files as people save them give the same columns as a clean one, or a message that says what to do."""

import datetime
import io
import sys
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayes_ppl import InputError
from bayes_ppl.io import reader
from bayes_ppl.io.reader import parse, read_table
from bayes_ppl.io.tables import layout, source
from bayes_ppl.io.tables.layout import Layout
from bayes_ppl.io.tables.sheet import Sheet

CLEAN = "city,sales,paid\nZürich,1120.5,1\n007,-0.25,0\nNA,963,1\n"
COLUMNS = (["Zürich", "007", "NA"], [1120.5, -0.25, 963], [1, 0, 1])
ROWS = [["city", "sales", "paid"], ["Zürich", 1120.5, True], ["007", -0.25, False], ["NA", 963, True]]


def sheet(content, expected=(), **options):
    raw = content.encode() if isinstance(content, str) else content
    return Sheet(parse(raw, Layout(**options), expected), Layout(**options))


def columns(table):
    return table.labels("city").tolist(), table.numbers("sales").tolist(), table.numbers("paid").tolist()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        page = book.create_sheet(name)
        for row in rows:
            page.append(row)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def parquet(frame):
    file = io.BytesIO()
    frame.write_parquet(file)
    return file.getvalue()


WORKBOOKS = Path(__file__).with_name("workbooks")
FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "byte-order mark": "\ufeff" + CLEAN,
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16, big end first": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "spaces before quotes": CLEAN.replace("1120.5", '  "1,120.5"').replace("NA", ' "NA"'),
    "title of two lines": '"Sales,\nby city"\n' + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "title": "Sales, by city\n\n" + CLEAN,
    "padded title": "Sales,,\n,,\n" + CLEAN,
    "title that is a column name": "sales\n" + CLEAN,
    "blank rows": CLEAN.replace("\n007", "\n\n,,\n  \n007") + "\n\n",
    "header case and spaces": CLEAN.replace("city,sales,paid", " City , SALES\xa0,Paid"),
    "spaces round cells": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "row names": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "thousands commas": CLEAN.replace("1120.5", '"1,120.5"'),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1120", "1.120"),
    "thousands spaces": CLEAN.replace("1120", "1\u202f120"),
    "thousands apostrophes": CLEAN.replace("1120", "1'120"),
    "money": CLEAN.replace("1120.5", '"$1,120.50"').replace("-0.25", "($0.25)"),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "yes and no": CLEAN.replace(",1\n", ",Yes\n").replace(",0\n", ",no\n"),
    "true and false": CLEAN.replace(",1\n", ",TRUE\n").replace(",0\n", ",False\n"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "excel": workbook(data=ROWS),
    "excel with title and gaps": workbook(data=[[], ["Sales"], [], *ROWS[:2], [], *ROWS[2:]]),
    "excel from column B": workbook(data=[[None, *row] for row in ROWS]),
    "xls": (WORKBOOKS / "sales.xls").read_bytes(),
    "ods": (WORKBOOKS / "sales.ods").read_bytes(),
    "parquet": parquet(pl.DataFrame(ROWS[1:], schema=ROWS[0], orient="row", strict=False)),
}


@pytest.mark.parametrize("expected", [(), ("sales",)])
@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(form, expected):
    assert columns(sheet(FORMS[form], expected)) == COLUMNS


@pytest.mark.parametrize("form", ["crlf", "excel", "parquet"])
def test_standard_input_takes_every_format(form, monkeypatch):
    raw = FORMS[form].encode() if form == "crlf" else FORMS[form]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(raw)))
    assert columns(read_table("-")) == COLUMNS


@pytest.mark.parametrize("encoding", ["cp1252", "mac-roman"])
def test_another_encoding_is_refused_until_it_is_named(encoding):
    with pytest.raises(InputError, match=r"row 2 is not utf-8.*--encoding"):
        sheet(CLEAN.encode(encoding))
    assert columns(sheet(CLEAN.encode(encoding), encoding=encoding)) == COLUMNS


def test_skipped_rows_are_told_and_rows_keep_their_numbers():
    for table in (
        sheet("Sales\n\nx,y\n1,2\n\n3,4\n"),
        sheet(workbook(a=[["Sales"], [], ["x", "y"], [1, 2], [], [3, 4]])),
    ):
        assert table.rows.tolist() == [4, 6]
        assert table.notes == ["The header is row 3; the text above it was skipped.", "Skipped 1 blank row."]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            'x,y\n"1,234",a\n"2,345",b\n',
            r"row 2, column 'x': '1,234' is ambiguous.*point for 1234.*comma for 1.234",
        ),
        ("x;y\n5;a\n1.234;b\n", r"row 3, column 'x': '1.234' is ambiguous"),
        ("x\ty\n1.120\ta\n963\tb\n", r"row 2, column 'x': '1.120' is ambiguous"),
        ("x;y\n1.5;a\n2,5;b\n", r"row 3, column 'x': '2,5' has a decimal comma, but '1.5'"),
        ("x,y\n1,a\n,b\n3,c\n", r"row 3, column 'x' is empty"),
        ("x,y\n1,a\nNA,b\n", r"row 3, column 'x' holds 'NA'"),
        ("x,y\n1,a\nnan,b\n", r"row 3, column 'x' holds 'nan'"),
        ('x\n1\n""\n3\n', r"row 3, column 'x' is empty"),
        ("x,y\nyes,a\nmaybe,b\n", r"row 3, column 'x': 'maybe' is not a number, nor yes or no"),
        ("x,y\n5%,a\n", "percentage"),
        ("x,y\n$5,a\n€5,b\n", r"row 3.*another currency"),
        ("x,y\n1,a\n12 34,b\n", r"row 3.*not a number"),
        ("x,y\n1,a\n2,b\n3,Total\n", r"row 4 looks like a total.*--last-row 3"),
        ("x,y\n1,a\n2,b\n3,Total\nSource: us\n", r"row 4 looks like a total.*--last-row 3"),
        ("x,y\n1,a\n3,b\n4,Total\n2,Average\n", r"row 4 looks like a total.*1 more.*--last-row 3"),
        ("x,y\n" + ("1,a\n" * 6 + "6,Total\n") * 2, r"row 8 looks like a total.*remove it"),
        ("x,y\n" + "1,a\n" * 6 + "6,North Total\n", r"row 8 looks like a total.*--last-row 7"),
        ("x,y\n3,Total\n" + "1,a\n" * 9, r"row 2 looks like a total.*remove it"),
        (parquet(pl.DataFrame({"x": [1, None, 3]})), r"row 2, column 'x' is empty"),
        ("x,y\n1,a\n2,b\nSource: us\n", r"row 4.*--last-row 3"),
        ("x,y\n1,a\n2,5,b\n", r"row 3 has 3 cells, but the header has 2"),
        ("x,y\n" + "1,a\n" * 300 + "2,5,6,7,b\n", r"row 302 has 5 cells"),
        ('x,y\n1,a\n2,"b\n3,c\n', r"row 3 has a quote that does not close"),
        ('x,y\n1,a\n2,5" nail\n3,c\n', r"stray quote.* line 3"),
        ("x,x\n1,2\n", "2 columns are named 'x'"),
        ("xx,y\n1,2\n", r"no column is named 'x'. Did you mean 'xx'\?"),
        ("x,y\n", "no rows of data"),
        ("\n\n", "empty"),
        (b"PK\x03\x04 cut short", "not a readable workbook"),
        (FORMS["parquet"][:-20], "not readable as Parquet"),
        (workbook(a=[["x"], [1]], b=[["x"], [2]]), "'a', 'b' all hold tables.*--sheet"),
        (workbook(a=[["x"], [datetime.date(2024, 1, 2)]]), "must hold numbers"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "binary",
)
def test_a_doubtful_file_is_refused_with_the_place_and_the_cause(content, message):
    with pytest.raises(InputError, match=message):
        sheet(content, ["x"]).numbers("x")


@pytest.mark.parametrize(
    ("content", "options", "values"),
    [
        ("x;y\n1.234;a\n", {"decimal": "point"}, [1.234]),
        ("x;y\n1.234;a\n", {"decimal": "comma"}, [1234]),
        ("x;y\n1,234;a\n", {}, [1.234]),
        ("x,y\n1.234,a\n", {}, [1.234]),
        ('x,y\n"1,120",a\n963,b\n', {}, [1120, 963]),
        ("x\n1,5\n2,25\n", {}, [1.5, 2.25]),
        ("x y\n1 2\n", {"separator": " "}, [1]),
        ("x,y\n1,a\n1,Total\n", {"last_row": 2}, [1]),
        ("x,y\n1,a\n1,Total\n", {"last_row": 3}, [1, 1]),
        ("x,y\nx,z\n1,2\n", {"header_row": 2}, [1]),
        (workbook(a=[["x"], [1]], b=[["x"], [2]]), {"sheet": "b"}, [2]),
        (workbook(notes=[["see below"]], b=[["x"], [2]]), {}, [2]),
        (workbook(a=[["x"], [1.23456789e-12], ["2"], [1e9 + 1 / 8]]), {}, [1.23456789e-12, 2, 1e9 + 1 / 8]),
    ],
    ids=lambda value: "binary" if isinstance(value, bytes) else None,
)
def test_an_option_or_the_file_itself_settles_the_reading(content, options, values):
    assert sheet(content, ["x"], **options).numbers("x").tolist() == values


@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=6),
    st.integers(0, 4),
    st.sampled_from([(".", ""), (".", ","), (",", ""), (",", "."), (",", " "), (".", "'")]),
)
def test_numbers_in_any_convention_are_right_when_it_is_stated(wholes, places, marks):
    decimal, group = marks
    values = [whole / 10**places for whole in wholes]
    cells = [f"{v:_.{places}f}".replace(".", decimal).replace("_", group) for v in values]
    content = "x\ty\n" + "".join(f"{cell}\ta\n" for cell in cells)
    assert sheet(content, decimal=decimal).numbers("x").tolist() == values
    if places in (1, 2, 4):
        assert sheet(content).numbers("x").tolist() == values


def test_a_long_table_of_repeated_cells_keeps_gaps_and_places():
    table = sheet("arm,won\n" + "b,yes\n a,no\n" * 15_000 + ",\n" + "a,\n" + ",1\n")
    names, codes = table.levels("arm", missing=True)
    assert (names, np.bincount(codes + 1).tolist()) == (["b", "a"], [1, 15_000, 15_001])
    won = table.numbers("won", missing=True)
    assert (np.nansum(won), np.flatnonzero(np.isnan(won)).tolist()) == (15_001, [30_000])
    with pytest.raises(InputError, match="row 30003, column 'won' is empty"):
        table.numbers("won")


def test_only_plain_numbers_count_as_numeric():
    table = sheet("a;b;c;d;e\n1,5;007;yes;1;\nNA;008;no;x;\n")
    assert [table.is_numeric(name) for name in table.names] == [True, False, False, False, False]


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["2024-01-02", "2024-01-13"], {}),
        (["02/01/2024", "13/01/2024"], {}),
        (["1/2/2024", "1/13/2024"], {}),
        (["2.1.2024", "13.1.2024"], {}),
        (["2 Jan 2024", "13 January 2024"], {}),
        (['"Jan 2, 2024"', '"Jan 13, 2024"'], {}),
        (["2024-01-02T00:00:00", "2024-01-13T00:00:00"], {}),
        (["2024-01-02T01:00:00+01:00", "2024-01-13T00:00:00Z"], {}),
        (["02/01/24", "13/01/24"], {"date_format": "%d/%m/%y"}),
        (["20240102", "20240113"], {"date_format": "%Y%m%d"}),
    ],
)
def test_dates_in_common_forms_are_the_same_days(cells, options):
    times = sheet("t,x\n" + "".join(f"{cell},1\n" for cell in cells), **options).times("t")
    assert times.astype(str).tolist() == ["2024-01-02", "2024-01-13"]


@pytest.mark.parametrize("cells", ["2023-10 2024-01", "2023Q4 2024-Q1", "Oct-2023 Jan-2024"])
def test_months_and_quarters_are_their_first_days(cells):
    assert sheet("t\n" + cells.replace(" ", "\n")).times("t").astype(str).tolist() == [
        "2023-10-01",
        "2024-01-01",
    ]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("01/01/2024 01/02/2024", r"row 3, column 't': '01/02/2024' could have its day or its month first"),
        ("01/02/24 01/03/24", "four-digit year.*--date-format"),
        ("2024-02-28 2024-02-30", r"row 3.*'2024-02-30' is not a date"),
    ],
)
def test_doubtful_dates_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        sheet("t\n" + cells.replace(" ", "\n")).times("t")


def test_a_file_past_the_size_limit_is_refused_unread(tmp_path, monkeypatch):
    with open(tmp_path / "huge.csv", "wb") as file:
        file.truncate(layout.MOST_BYTES + 1)
    monkeypatch.setattr(source, "open", lambda *_: pytest.fail("the file was opened"), raising=False)
    with pytest.raises(InputError, match=r"huge.csv: a file must have at most 1,000,000,000 bytes"):
        read_table(tmp_path / "huge.csv")


@pytest.mark.parametrize("form", ["clean", "parquet"])
def test_too_many_rows_are_refused(form, monkeypatch):
    monkeypatch.setattr(reader, "MOST_ROWS", 2)
    with pytest.raises(InputError, match="at most 2 rows; got 3"):
        sheet(FORMS[form])


def test_too_many_columns_are_refused():
    with pytest.raises(InputError, match="at most 10,000 columns"):
        sheet((",".join(map(str, range(10_001))) + "\n") * 2)


@pytest.mark.parametrize("form", ["xls", "ods"])
def test_other_workbooks_keep_their_dates_and_row_numbers(form):
    table = sheet(FORMS[form])
    assert table.times("day").astype(str).tolist() == ["2024-01-31", "2024-02-01", "2024-02-02"]
    assert table.rows.tolist() == [4, 5, 7]


def test_subtotals_that_stay_get_a_note_and_a_rating_of_average_does_not():
    kept = sheet("x,y\n1,a\n\n1,Subtotal\n2,b\n2,Subtotal\n3,Grand Total\n", last_row=6)
    assert "Kept as data: row 4 looks like a total of the other rows, as do 1 more." in kept.notes
    assert sheet("x,y\n1,average\n2,good\n3,Average\n").notes == []


def test_months_after_a_point_are_not_sorted_as_decimals():
    text = "t,x\n2024.9,1\n2024.10,2\n"
    with pytest.raises(InputError, match=r"row 2, column 't'.*--date-format.*%Y.%m"):
        sheet(text).times("t")
    assert sheet(text, date_format="%Y.%m").times("t").astype(str).tolist() == ["2024-09-01", "2024-10-01"]
    assert sheet("t,x\n2024.5,1\n2024.75,2\n").times("t").tolist() == [2024.5, 2024.75]


def test_rows_that_were_cut_off_get_a_note():
    assert sheet("x\n1\n2\n", last_row=2).notes == ["Any rows below row 2 were left out, as asked."]
