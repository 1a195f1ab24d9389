"""Typed values (of a spreadsheet, Parquet or a DataFrame) as the text of a cell."""

import datetime
from collections.abc import Iterable
from typing import Any

import numpy as np


def cell_text(value: Any) -> str:
    """Numbers with a point and every digit that they have, dates in ISO form, gaps empty."""
    if isinstance(value, str):
        return str(value)
    if value is None:
        return ""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating):
        # A gap turns a column of ids into floats, and 7.0 would no longer match the key 7.
        return "" if value != value else str(value).removesuffix(".0")
    if (
        isinstance(value, datetime.datetime)
        and not value.tzinfo
        and value.time() == datetime.time()
    ):
        value = value.date()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value)


def detected_decimal(values: Iterable[Any]) -> dict[str, str]:
    """Typed fractions settle the mark. If numbers are all stored as text, it may be a comma."""
    fractions = (
        isinstance(value, float | np.floating) and "." in cell_text(value) for value in values
    )
    return {"decimal": "."} if any(fractions) else {}
