"""Files that could be taken for something else are read as they were meant, or refused with the cause."""

import bz2
import csv
import datetime
import gzip
import io
import lzma
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayes_ppl import InputError
from bayes_ppl.io.reader import parse
from bayes_ppl.io.tables import workbook as workbooks
from bayes_ppl.io.tables.layout import Layout
from bayes_ppl.io.tables.sheet import Sheet
from bayes_ppl.io.tables.totals import shared_sums

ODS = (Path(__file__).with_name("workbooks") / "sales.ods").read_bytes()


def sheet(content, expected=("x",), **options):
    raw = content.encode() if isinstance(content, str) else content
    return Sheet(parse(raw, Layout(**options), expected), Layout(**options))


def workbook(rows, edit=lambda book: None):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    edit(book)
    book.save(file)
    return file.getvalue()


def patched(raw, old, new):
    """Return a workbook as another program would have written it."""
    source, file = zipfile.ZipFile(io.BytesIO(raw)), io.BytesIO()
    assert any(old in source.read(name) for name in source.namelist())
    with zipfile.ZipFile(file, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return file.getvalue()


def lines(text):
    return text.replace(" ", "\n") + "\n"


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("g,x,n A,3,10 B,4,12 C,9,20 Overall,16,42", 5),
        ("test,day,g,x,n t,2024-01-01,old,45,400 t,2024-01-01,new,62,420 t,2024-01-01,Total,107,820", 4),
        ("id,x a,10 b,12 c,11 d,13 ,46", 6),
        ("g,x a,100 b,200 c,300 Gesamt,600", 5),
        ("g,x,n All,30,200 old,10,100 new,20,100", 2),
        ("g,x,n,rate a,12,100,0.12 合計,37,300,0.123 z,25,200,0.125", 3),
        ("g;x a;1.200,5 b;17,25 c;3 Summe;1.220,75", 5),
        ("g,x a,14.25 b,-31.5 c,2.17 d,9.9 net,-5.18", 6),
        ("i,x 1,14 2,9 3, 4,21 5,44", 6),
        ("g,x,n a,3,10 b,4,12 All,7,22 a,5,11 b,0,9 All,5,20", 4),
        ("g,x,n a,3,10 b,4,12 All,7,22 a,5,11 b,1,9 All,6,20 Both,13,42", 4),
        ("g,x,n a,10,250 b,12,261 c,8,210 Gesamt,30,721 Mittel,10,240", 5),
        ("g,x,n N,22,510 a,10,250 b,12,260 S,12,241 c,5,111 d,7,130", 2),
        ("g,x,n a,10,250 b,12,260 N,22,510 c,5,111 S,5,111 All,27,621", 4),
        ("g,d,x,n a,1,30,400 b,1,45,421 a,2,32,410 b,2,41,405 a,All,62,810 b,All,86,826", 6),
        ("g,x,n a,105,2500 b,120,2605 c,85,2110 d,60,1715 England,375,8925", 6),
        ("x 12.3 45.6 33.1 27.8 19.4 22.2 160.5", 8),
    ],
)
def test_a_total_is_told_by_arithmetic_whatever_it_is_called(text, row):
    with pytest.raises(InputError, match=f"row {row} looks like a total"):
        sheet(lines(text)).numbers("x", missing=True)
    kept = sheet(lines(text), last_row=len(text.split()))
    assert len(kept.numbers("x", missing=True)) == len(text.split()) - 1
    assert sum(note.startswith("Kept as data") for note in kept.notes) == 1


@pytest.mark.parametrize(
    "text",
    [
        "x 1 2 3",
        "g,x a,10 b,20 c,30",
        "g,x,n a,1,10 b,2,20 c,3,30",
        "g,x,n a,1000,31 b,1000,45 c,1000,38 d,3000,120",
        "x 0 1 0 1 2",
        "x 1 2 4 8 16 32 64 128",
        "g,x,n a,10,250 b,12,250 c,22,500 d,9,250",
        "g,x,n a,10,251 a,12,263 b,13,251 b,9,263",
        "x" + " 1 2 3" * 20,
        "x" + " 0 1 1" * 20,
    ],
    ids=lambda text: text[:20],
)
def test_a_sum_that_chance_or_design_explains_is_data(text):
    assert len(sheet(lines(text)).numbers("x")) == len(text.split()) - 1


def test_measurements_and_counts_are_seldom_taken_for_totals():
    rng, refused = np.random.default_rng(0), 0
    for size in rng.integers(3, 30, size=100):
        for x in (rng.poisson(3, size), rng.normal(0, 1, size).round(1), rng.lognormal(3, 1, size).round()):
            try:
                sheet(lines("x " + " ".join(map(str, x)))).numbers("x")
            except InputError:
                refused += 1
    assert refused <= 2


def test_groups_of_very_different_sizes_are_seldom_taken_for_subtotals():
    rng, found = np.random.default_rng(0), 0
    for size in rng.integers(4, 100, size=500):
        trials = np.ceil(rng.lognormal(rng.uniform(2, 7), 1, size))
        found += bool(shared_sums([rng.binomial(trials.astype(int), rng.uniform()) * 1.0, trials]))
    assert found <= 2


@pytest.mark.parametrize("options", [{}, {"decimal": "comma"}])
def test_a_number_in_a_workbook_is_never_read_as_text(options):
    table = sheet(workbook([["x"], [1.234], ["2,5"], [1.5e-12], ["NA"], ["1.234,5"]]), **options)
    np.testing.assert_array_equal(table.numbers("x", missing=True), [1.234, 2.5, 1.5e-12, np.nan, 1234.5])
    assert table.is_numeric("x")


def test_words_for_a_gap_are_labels_in_a_workbook_as_in_text():
    labels = ["None", 10, 2.5, "NA", "null"]
    for content in (workbook([["x"], *([each] for each in labels)]), lines("x None 10 2.5 NA null")):
        assert sheet(content).labels("x").tolist() == list(map(str, labels))


def test_a_formula_without_a_value_is_refused_only_where_it_is_used():
    raw = workbook([[], [None, "t", "x"], [None, 1, 5], [None, 2, "=C3*2"]])
    zeros = patched(raw, b"</f><v />", b"</f><v>0</v>")
    for content in (raw, zeros):
        with pytest.raises(InputError, match="column 'x' holds a formula, in C4, that was never computed"):
            sheet(content).numbers("x", missing=True)
        assert sheet(content).numbers("t").tolist() == [1, 2]
        assert sheet(content, last_row=3).numbers("x").tolist() == [5]
    assert sheet(patched(raw, b"</f><v />", b"</f><v>10</v>")).numbers("x").tolist() == [5, 10]
    assert sheet(patched(zeros, b'fullCalcOnLoad="1"', b"")).numbers("x").tolist() == [5, 0]


def test_a_hidden_sheet_is_read_only_by_name():
    def hide(book):
        old = book.create_sheet("old", 0)
        old.append(["x"])
        old.append([99])
        old.sheet_state, book.active = "hidden", 1

    assert sheet(workbook([["x"], [1]], hide)).numbers("x").tolist() == [1]
    renamed = workbook([["x (kg)"], [1]], hide)
    with pytest.raises(InputError, match=r"hidden sheet.*--sheet 'old'"):
        sheet(renamed)
    assert sheet(renamed, sheet="old").numbers("x").tolist() == [99]


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_a_stray_cell_is_refused_under_a_cap_on_memory(tmp_path):
    far = (
        b'<table:table-row table:number-rows-repeated="900000"><table:table-cell/></table:table-row>'
        b'<table:table-row><table:table-cell table:number-columns-repeated="99"/>'
        b'<table:table-cell office:value-type="float" office:value="1"/></table:table-row></table:table>'
    )
    (tmp_path / "a.ods").write_bytes(patched(ODS, b"</table:table>", far))
    (tmp_path / "a.xlsx").write_bytes(workbook([["x"], [1]], lambda book: book.active.cell(2**20, 100, " ")))
    script = (
        "import resource, sys; resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9,) * 2)\n"
        "from bayes_ppl.cli.main import main\n"
        "print([main(['solve', 'gaussian', file, '--x', 'x']) for file in ('a.ods', 'a.xlsx')])"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr.count("stray cell")) == ("[2, 2]\n", 2)
    assert "row 1,048,576 and column 100" in done.stderr


def test_a_stray_cell_in_another_sheet_is_passed_by_with_an_option():
    raw = workbook([["x"], [1]], lambda book: book.create_sheet("notes").cell(40_000, 200, "z"))
    for content in (raw, patched(raw, b'"', b"'")):
        with pytest.raises(InputError, match=r"'notes'.*stray cell.*--sheet"):
            sheet(content)
        assert sheet(content, sheet="Sheet").numbers("x").tolist() == [1]


@pytest.mark.parametrize("limit", ["MOST_CELLS", "MOST_XML"])
def test_a_full_sheet_past_a_limit_is_refused_before_the_library_loads_it(limit, monkeypatch):
    raw = workbook([["x", "y"], *[[1, 2]] * 50])
    monkeypatch.setattr(workbooks, limit, 101)
    monkeypatch.setattr(workbooks.fastexcel, "read_excel", lambda _: pytest.fail("it was loaded"))
    with pytest.raises(InputError, match="at most 101 "):
        sheet(raw)


def test_a_long_text_counts_towards_the_limit_in_every_cell_that_shares_it():
    raw = patched(workbook([["x"], *[[7]] * 1000]), b't="n"><v>7<', b't="s"><v>0<')
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(raw)) as source, zipfile.ZipFile(file, "w") as target:
        for name in set(source.namelist()) - {"xl/sharedStrings.xml"}:
            target.writestr(name, source.read(name))
        target.writestr("xl/sharedStrings.xml", f"<sst><si><t>{'a' * 500_000}</t></si></sst>")
    with pytest.raises(InputError, match="unpacked workbook must have at most 300,000,000 bytes"):
        sheet(file.getvalue())


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("g,x a,1 b,oops c,4", None),
        ("g,x a,1 b,5 c,4o", None),
        ("g,x a,1 b, c,4", None),
        ("x,g yes,a maybe,b no,c", None),
        ("x 1 oops 4", None),
        ("g,x,n a,3,10 b,4,12 All,7,22 a,5,11 b,0,9 All,5,20", None),
        ("g,x a,1 b,5 Source:us Printed:2024", 3),
        ("x,g 1,a 5,b Source:us Printed:2024", 3),
        ("x 10 12 17 39", 4),
    ],
)
def test_the_advice_to_end_the_data_early_never_cuts_off_a_row_of_data(text, last):
    with pytest.raises(InputError) as refusal:
        sheet(lines(text)).numbers("x")
    advice = str(refusal.value).partition("If the data end above it, add ")[2]
    assert advice == (f"--last-row {last}." if last else "")


def test_a_cell_that_is_only_formatted_is_not_stray():
    def shade(book):
        book.active.cell(2**20, 100).number_format = "0.00"

    assert sheet(workbook([["x"], [1]], shade)).numbers("x").tolist() == [1]


@pytest.mark.parametrize("separator", "\t,;")
def test_quotes_that_would_swallow_rows_need_an_option(separator):
    text = 'y|x\nham|"Hi there\nspam|win now\nham|bye"\nspam|cash\n'.replace("|", separator)
    with pytest.raises(InputError, match=r"line 2 joins lines.*--quotes text"):
        sheet(text)
    assert sheet(text, quotes="text").labels("x").tolist() == ['"Hi there', "win now", 'bye"', "cash"]
    assert len(sheet(text, quotes="enclose")) == 2
    assert sheet(f'y{separator}x\nham{separator}"Hi\nthere"\n').labels("x").tolist() == ["Hi\nthere"]


def test_a_space_before_a_quote_makes_no_new_label_and_changes_no_text():
    table = sheet('y,x\na, "c"\na,c\nb,"so, ""c"""\n')
    assert table.labels("x").tolist() == ["c", "c", 'so, "c"']


def test_a_long_cell_is_read_with_no_change_to_the_limit_of_the_csv_module():
    limit = csv.field_size_limit()
    assert len(sheet(f'y,x\na,"{"word, " * limit}."\nb,c\n').labels("x")[0]) == 6 * limit + 1
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        ("11.2023 12.2023 1.2024", {}, "date or a number"),
        ("1.2023 1.2024 2.2023", {}, "date or a number"),
        ("30.1 31.1 1.2", {}, "date or a number"),
        ("2024.9 2024.51 2024.52", {}, "date or a number"),
        ("30012024 31012024 01022024", {}, "date or a number"),
        ("301223 311223 010124", {}, "date or a number"),
        ("11223 10124 10224", {}, "date or a number"),
        ("991230 991231 101", {}, "date or a number"),
        ("51 52 1 2", {}, "row 4, column 'x': '1' could begin a new year"),
        ("30/12 31/12", {"date_format": "%d/%m"}, "has no year"),
        ("1871 1872 soon", {}, "row 4, column 'x': 'soon' is not a number"),
        ("1/30/98 1/31/99 2/1/00", {"date_format": "%m/%d/%Y"}, "%Y is four digits"),
        ("1/1/68 1/1/69 1/1/70", {"date_format": "%m/%d/%y"}, "another century"),
    ],
)
def test_times_that_could_sort_wrongly_are_refused(cells, options, message):
    with pytest.raises(InputError, match=message):
        sheet(lines("x " + cells), **options).times("x")


@pytest.mark.parametrize(
    ("cells", "options", "order"),
    [
        ("1.2024 11.2023 12.2023", {"date_format": "%m.%Y"}, [1, 2, 0]),
        ("2/1/00 1/30/98 1/31/99", {"date_format": "%m/%d/%y"}, [1, 2, 0]),
        ("30.1 31.1 1.2", {"decimal": "point"}, [2, 0, 1]),
        ("201012 201011 201101", {}, [1, 0, 2]),
        ("311223 010124 301223", {"date_format": "%d%m%y"}, [2, 0, 1]),
        ("2024-01-02 2024-01-01T23:00:00 2024-01-02T01:00:00", {}, [1, 0, 2]),
        ("1.5 0.5 1", {}, [1, 2, 0]),
        ("1901 1900.5 1900", {}, [2, 1, 0]),
        ("1704153600 1704067200", {}, [1, 0]),
        ("45293 45292", {"decimal": "point"}, [1, 0]),
        ("20240201 20240131 20240202", {}, [1, 0, 2]),
    ],
)
def test_times_that_can_be_read_in_one_way_sort_rightly(cells, options, order):
    assert np.argsort(sheet(lines("x " + cells), **options).times("x")).tolist() == order


def test_clock_times_in_a_workbook_are_not_sorted_across_midnight():
    assert len(sheet(workbook([["x"], [datetime.time(22)], [datetime.time(23)]])).times("x")) == 2
    with pytest.raises(InputError, match="could pass midnight"):
        sheet(workbook([["x"], [datetime.time(23)], [datetime.time(1)]])).times("x")


def test_a_time_may_end_in_utc():
    assert sheet("x\n2024-01-31 10:00:00 UTC\n").times("x").tolist() == [datetime.datetime(2024, 1, 31, 10)]


@pytest.mark.parametrize("frequency", ["M", "Q-NOV", "W", "h"])
def test_periods_in_parquet_are_their_starts_and_durations_are_times(frequency):
    periods, waits = pd.period_range("2020-01-01", periods=3, freq=frequency), pd.to_timedelta([1, 2, 4], "h")
    table = sheet(pd.DataFrame({"x": periods, "wait": waits}).to_parquet())
    assert (table.times("x") == periods.to_timestamp().to_numpy()).all()
    assert (table.times("wait") == waits.to_numpy()).all()


@pytest.mark.parametrize(
    "text",
    ["id;x a;$1,234 b;$2,345", "id;x a;1,234€", "id,x a,£1.234", "y|x 2,5|1.234 3,5|2.345", "y;x 2.5;1,234"],
)
def test_three_digits_after_a_mark_are_refused_in_money_or_beside_the_other_mark(text):
    with pytest.raises(InputError, match="is ambiguous: add --decimal"):
        sheet(lines(text)).numbers("x")


@pytest.mark.parametrize(("separator", "mark"), [",.", "\t.", ";,"])
def test_three_decimals_beside_a_whole_number_are_decimals(separator, mark):
    text = lines("id|x a|98.125 b|100 c|99.375").replace(".", mark).replace("|", separator)
    assert sheet(text).numbers("x").tolist() == [98.125, 100, 99.375]


@pytest.mark.parametrize("library", [gzip, bz2, lzma])
def test_a_compressed_file_is_named_as_such(library):
    with pytest.raises(InputError, match="compressed"):
        sheet(library.compress(b"x\n1\n"))


#: The decimal mark, the thousands separator, the form of dates, and the separators that go with them.
LOCALES = {
    "ISO": (".", "", "%Y-%m-%d", ",;\t|"),
    "American": (".", ",", "%m/%d/%Y", ",\t|"),
    "British": (".", ",", "%d/%m/%Y", ",\t"),
    "German": (",", ".", "%d.%m.%Y", ";\t"),
    "French": (",", "\u202f", "%d/%m/%Y", ",;\t"),
    "Swiss": (".", "'", "%d.%m.%Y", ";"),
    "short years": (".", "", "%m/%d/%y", ","),
}
LABELS = st.sampled_from(
    ["None", "NA", "007", "1,5", "true", "Köln", "東京", 'a "b"', '"', "a;b|c\td", "a\nb,c"]
)
DATES = st.dates(datetime.date(1950, 1, 1), datetime.date(2040, 1, 1))
ROWS = st.lists(
    st.tuples(LABELS, st.integers(-(10**7), 10**7) | st.integers(0, 9999), DATES), min_size=1, max_size=6
)


def written(rows, places, locale, form, choice):
    """Return a table as a file. Its last column is a price, which shows the locale to a careful reader."""
    if form in ("xlsx", "parquet"):
        if form == "xlsx":
            return workbook([["label", "x", "day"], *rows])
        pl.DataFrame(rows, ["label", "x", "day"], orient="row").write_parquet(file := io.BytesIO())
        return file.getvalue()
    decimal, group, dates, separators = LOCALES[locale]
    text, quoting = io.StringIO(), csv.QUOTE_ALL if choice % 5 == 0 else csv.QUOTE_MINIMAL
    writer = csv.writer(text, delimiter=separators[choice % len(separators)], quoting=quoting)
    writer.writerow(["label", "x", "day", "price"])
    for label, x, day in rows:
        number = f"{x:_.{places}f}".replace(".", decimal).replace("_", group)
        writer.writerow([label, number, day.strftime(dates), f"9{decimal}99"])
    return text.getvalue().encode(form)


@pytest.mark.parametrize(
    ("locale", "form"),
    [
        *((name, "utf-8") for name in LOCALES),
        *(("German", f) for f in ("utf-16", "utf-8-sig", "xlsx", "parquet")),
    ],
)
@settings(max_examples=20, derandomize=True, deadline=None)
@given(rows=ROWS, places=st.integers(0, 4), choice=st.integers(0, 59))
def test_a_random_table_is_read_back_equal_or_refused_with_an_option(locale, form, rows, places, choice):
    rows = [(label, whole / 10**places, day) for label, whole, day in rows]
    raw = written(rows, places, locale, form, choice)
    readers = (Sheet.labels, Sheet.numbers, Sheet.times)
    for name, read, want in zip(("label", "x", "day"), readers, zip(*rows, strict=True), strict=True):
        refusal = None
        try:
            assert read(sheet(raw, [name]), name).tolist() == list(want)
        except InputError as error:
            refusal = str(error)
        assert refusal is None or any(
            f"--{each}" in refusal for each in ("decimal", "date-format", "last-row")
        )
        assert refusal is None or form.startswith("utf") or "total" in refusal
