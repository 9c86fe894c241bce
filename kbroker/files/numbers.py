"""Which cells are numbers, and how JSON spells them. No digit is ever added or rounded."""

import re

# An exponent needs its sign, as 12E3 is more often a code.
_EXPONENT = r"(?:[eE][+-][0-9]{1,2})?"
# No leading zero, and few enough digits that any JSON reader keeps them.
_WHOLE = r"0|[1-9][0-9]{0,14}"
_IP_ADDRESS = r"(?:(?:1[0-9][0-9]|2[0-5][0-9]|[1-9][0-9]?)(?:\.|\Z)){4}\Z"
_GROUP_MARKS = " \xa0\u202f\u2009'\u2019"


def _local(decimal: str, group: str) -> re.Pattern[str]:
    mark = f"[{group}{_GROUP_MARKS}]"
    grouped = rf"(?!{_IP_ADDRESS})[1-9][0-9]{{0,2}}({mark})[0-9]{{3}}(?:\1[0-9]{{3}}){{0,3}}"
    return re.compile(rf"-?(?:{_WHOLE}|{grouped})(?:[{decimal}][0-9]+)?{_EXPONENT}")


# By the decimal mark that the user names. Without one, only JSON's own spelling is a number.
PATTERNS = {
    None: re.compile(rf"-?(?:{_WHOLE})(?:\.[0-9]+)?{_EXPONENT}"),
    ".": _local(".", ","),
    ",": _local(",", "."),
}
# A thousand times larger where the decimal mark is a comma.
TWO_READINGS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")

_TO_JSON = {
    ".": str.maketrans("", "", f",{_GROUP_MARKS}"),
    ",": str.maketrans(",", ".", f".{_GROUP_MARKS}"),
}
_UNUSUAL = {
    mark: re.compile(rf"(?:\+|(-))?0*([0-9]+(?:[{mark}][0-9]+)?(?:[eE][+-]?[0-9]{{1,3}})?)")
    for mark in ".,"
}
_MAX_CHARS = 2000


def to_json(cell: str, mark: str | None) -> str:
    """For a cell that `PATTERNS[mark]` matches."""
    return cell if mark is None else cell.translate(_TO_JSON[mark])


def declared_to_json(cell: str, mark: str | None) -> str | None:
    """Where a schema says that the cell is a number, 007, +5 and 1e5 are numbers too."""
    if PATTERNS[mark].fullmatch(cell := cell.strip()):
        return to_json(cell, mark)
    found = _UNUSUAL[mark or "."].fullmatch(cell) if len(cell) <= _MAX_CHARS else None
    return to_json((found[1] or "") + found[2], mark) if found else None
