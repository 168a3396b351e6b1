"""Results as strict JSON, and tables as CSV that a spreadsheet opens safely."""

from __future__ import annotations

import csv
import dataclasses
import datetime
import io
import json
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_ppl.core.table import Table

#: A spreadsheet runs a cell that starts like this as a formula, unless it is a plain number.
FORMULA = re.compile(r"(?![+-]?\d+(\.\d+)?\Z)(\s*[=+\-@]|[\t\r])")


def jsonable(value: Any) -> Any:
    """Return ``value`` in JSON's types. A table is a list of rows, NaN is null and infinity is text."""
    if isinstance(value, float):
        if math.isfinite(value):
            return float(value)
        return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Table):
        return jsonable(value.records())
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {each.name: jsonable(getattr(value, each.name)) for each in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return jsonable((value.astype(str) if value.dtype.kind in "mM" else value).tolist())
    if isinstance(value, list | tuple | range):
        return [jsonable(item) for item in value]
    return value.isoformat() if isinstance(value, datetime.date) else str(value)


def to_json(value: Any) -> str:
    """Return ``value`` as strict JSON in ASCII, so that no label can steer a terminal.

    >>> to_json(np.array([0.5, np.nan, np.inf])).split()
    ['[', '0.5,', 'null,', '"Infinity"', ']']
    """
    return json.dumps(jsonable(value), indent=2, allow_nan=False) + "\n"


def to_csv(table: Table) -> str:
    """Return every row of ``table`` at full precision. An apostrophe keeps "=1+1" from being a formula.

    The text starts with a byte-order mark, without which Excel garbles accents.
    """

    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return "'" + value if FORMULA.match(value) else value
        return None if value != value else value

    text = io.StringIO()
    # Quotes round all text stop a spreadsheet that splits on semicolons from starting a cell mid-label.
    writer = csv.writer(text, quoting=csv.QUOTE_STRINGS)
    writer.writerow(map(cell, table))
    writer.writerows(map(cell, row.values()) for row in table.records())
    return "\N{BYTE ORDER MARK}" + text.getvalue()
