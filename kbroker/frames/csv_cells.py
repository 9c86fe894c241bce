"""Rows as the cells of a CSV file that is safe to open in a spreadsheet."""

import math

import pyarrow as pa
import pyarrow.compute as pc

from kbroker.columns.raw import KAFKA_FIELD
from kbroker.frames.text_forms import bytes_text, json_texts

_SIGNS = r"-=+@\x{FF0D}\x{FF1D}\x{FF0B}\x{FF20}"  # They start a formula, also in full width.
# Quotes do not keep a spreadsheet from interpreting a cell. An apostrophe before it does.
_NEEDS_APOSTROPHE = "|".join(
    [
        rf"^[\pZ\pC]*[{_SIGNS}]",
        r"^[\t\r\n]",
        r"^(0\d+|\d{16,}|\d+[eE]\d+)$",  # As a number, this would lose digits.
        r"^'",  # So that taking one apostrophe off always gives the text back.
    ]
)
# Where the list separator is a semicolon, a spreadsheet ignores the quotes after a comma. It then
# starts a cell behind each semicolon and line break of a text.
_AFTER_CUT = rf"""((?:[\pZ"]|[^\PC\r\n])*[{_SIGNS}]|')"""


def csv_cells(rows: pa.RecordBatch) -> pa.RecordBatch:
    """The parts of `_kafka` get a column each."""
    names = [*rows.schema.names[:-1], *(each.name for each in KAFKA_FIELD.flatten())]
    arrays = [*rows.columns[:-1], *rows.columns[-1].flatten()]
    return pa.record_batch(list(map(_cells, arrays)), _as_text(pa.array(names)).to_pylist())


def _cells(array: pa.Array) -> pa.Array:
    kind = array.type
    if pa.types.is_nested(kind):
        # In JSON a semicolon is inside a string, where its escape means the same.
        documents = pa.array(json_texts(array), pa.string())
        return pc.replace_substring_regex(documents, f";{_AFTER_CUT}", r"\\u003b\1")
    if pa.types.is_binary(kind):
        texts = [None if each is None else bytes_text(each) for each in array.to_pylist()]
        return _as_text(pa.array(texts, pa.string()))
    if pa.types.is_floating(kind) and pc.any(is_lowest := pc.equal(array, -math.inf)).as_py():
        return pc.if_else(is_lowest, "'-inf", array.cast(pa.string()))
    return _as_text(array) if pa.types.is_string(kind) else array


def _as_text(texts: pa.Array) -> pa.Array:
    texts = pc.replace_substring_regex(texts, rf"([;\r\n]){_AFTER_CUT}", r"\1'\2")
    marked = pc.binary_join_element_wise("'", texts, "")
    return pc.if_else(pc.match_substring_regex(texts, _NEEDS_APOSTROPHE), marked, texts)
