"""Excel and OpenDocument workbooks as columns."""

from __future__ import annotations

import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from functools import partial
from xml.etree.ElementTree import XML

import fastexcel
import polars as pl

from bayes_ppl.core.inputs import InputError, choice
from bayes_ppl.io.tables.layout import HEAD_ROWS, Grid, Layout, find_header, matches, refuse_size

#: These keep the reading under 2 GB. The library fills a rectangle out to the farthest cell of a sheet.
MOST_PACKED, MOST_XML, MOST_CELLS = 100_000_000, 300_000_000, 7_000_000
FORMULA = rb' r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f(?:[^<]*</f|[^>]*/)>(?:<v ?/>|<v>%s</v>)?</c>'


def read_workbook(raw: bytes, layout: Layout, expected: Sequence[str]) -> Grid:
    """Return the sheet that ``layout`` names, or else the only visible one with the ``expected`` columns."""
    refuse_size("a workbook", len(raw), MOST_PACKED, "bytes")
    try:
        formulas = _survey(zipfile.ZipFile(io.BytesIO(raw)), layout.sheet) if raw.startswith(b"PK") else {}
        book, size, found = fastexcel.read_excel(raw), HEAD_ROWS + (layout.header_row or 0), None
        merits: dict[str, tuple[int, bool]] = {}
        load = partial(book.load_sheet, header_row=None, skip_rows=0)
        for name in [choice("sheet", layout.sheet, book.sheet_names)] if layout.sheet else book.sheet_names:
            text = (sheet := load(name, dtypes="string")).to_polars()
            if "".join(map("".join, rows := text.head(size).fill_null("").rows())).strip():
                merit = max(matches(row, expected) for row in rows), sheet.visible == "visible"
                if all(merit > other for other in merits.values()):  # Only one sheet stays in memory.
                    found = merit, name, text, rows, sheet.selected_columns[0].absolute_index
                merits[name] = merit
            del sheet
        if not found:
            raise InputError("the table is empty.")
        merit, name, text, rows, left = found
        if not merit[1] and not layout.sheet:
            raise InputError(f"the columns are in a hidden sheet. To read it, add --sheet {name!r}.")
        if len(best := [repr(each) for each in merits if merits[each] == merit]) > 1:
            raise InputError(f"the sheets {', '.join(best)} all hold tables. Choose one with --sheet.")
        floats, truths = load(name, dtypes="float").to_polars(), load(name, dtypes="boolean").to_polars()
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, SyntaxError, LookupError) as error:
        raise InputError(f"the file is not a readable workbook: {str(error).splitlines()[0]}") from error
    top, body, numbers = find_header(rows, expected, layout) + 1, {}, {}
    for i, (cells, values, truth) in enumerate(zip(text[top:], floats[top:], truths[top:], strict=True)):
        body[str(i)] = values
        if cells.count():  # The library reads text such as "1.234" as a float too, but not as a truth value.
            own = numbers[str(i)] = values.set(truth.is_null() | cells.is_in(["true", "false"]), None)
            dates = cells.str.to_datetime("%F %T%.f", strict=False)
            body[str(i)] = next(each for each in (own, dates, cells) if each.count() == cells.count())
    used = (cell for cell in formulas.get(name, [])[::-1] if top < int(cell[1]) <= (layout.last_row or 2**20))
    uncomputed = {str(_column(letters) - 1 - left): (letters + row).decode() for letters, row in used}
    return Grid(rows[top - 1], pl.LazyFrame(body), top, numbers=numbers, uncomputed=uncomputed)


def _column(letters: bytes) -> int:
    return sum((letter - 64) * 26**i for i, letter in enumerate(reversed(letters)))


def _survey(archive: zipfile.ZipFile, only: str | None) -> dict[str, list[tuple[bytes, bytes]]]:
    """Return the formulas of each sheet that have no stored value, and refuse a sheet that is too large."""
    unpacked = sum(part.file_size for part in archive.filelist)
    refuse_size("an unpacked workbook", unpacked, MOST_XML, "bytes")
    formulas = {}
    if "content.xml" in archive.namelist():  # OpenDocument writes a run of empty rows or cells as a count.
        for table in archive.read("content.xml").split(b"<table:table ")[1:]:
            xml = table.rpartition(b"value-type=")[0]
            height = xml.count(b"<table:table-row") + sum(map(int, re.findall(rb'rows-repeated="(\d+)', xml)))
            runs = re.findall(rb'columns-repeated="(\d+)" ?/>\s*<table:table-cell', xml)
            _refuse_area("a sheet", height * (1 + max(map(int, runs), default=0)))
    elif "xl/workbook.xml" in archive.namelist():
        index, links = (XML(archive.read(f"xl/{p}")) for p in ("workbook.xml", "_rels/workbook.xml.rels"))
        parts = {link.get("Id"): "xl/" + link.get("Target", "").removeprefix("/xl/") for link in links}
        # Some programs store 0 for each formula, and ask that all be computed on opening.
        stored = b"" if index.find("{*}calcPr[@fullCalcOnLoad='1']") is None else b"0?"
        shared = b"".join(archive.read(part) for part in archive.namelist() if "sharedStrings" in part)
        lengths = list(map(len, re.split(rb"<si[ >/]", shared)[1:]))
        for sheet in (each for each in index.iterfind("{*}sheets/*") if only in (None, each.get("name"))):
            xml = archive.read(parts[next(v for key, v in sheet.items() if key.endswith("}id"))])
            _refuse_area(called := f"the sheet {sheet.attrib['name']!r}", xml.count(b"</c>"))
            xml = xml.replace(b"'", b'"')  # XML allows either quote.
            # A text is stored once, but the library copies it to each cell that holds it.
            unpacked += sum(lengths[int(cell[1])] for cell in re.finditer(rb't="s"[^>]*><v>(\d+)', xml))
            refuse_size("an unpacked workbook", unpacked, MOST_XML, "bytes")
            if last := re.match(rb'(?s).* r="[A-Z]+(\d+)"[^>/]*>', xml):
                width = max(map(_column, set(re.findall(rb' r="([A-Z]+)\d+"[^>/]*>', xml))))
                _refuse_area(f"{called}, to row {int(last[1]):,} and column {width:,},", int(last[1]) * width)
            formulas[sheet.attrib["name"]] = re.findall(FORMULA % stored, xml)
    return formulas


def _refuse_area(sheet: str, cells: int) -> None:
    if cells > MOST_CELLS:
        cure = "Delete any stray cell, choose another sheet with --sheet, or save the table as CSV."
        raise InputError(f"{sheet} must span at most {MOST_CELLS:,} cells; got {cells:,}. {cure}")
