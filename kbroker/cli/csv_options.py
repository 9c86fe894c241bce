"""The flags that say how CSV is read, which `produce` and `pipeline load` share."""

import argparse
from typing import Any

from kbroker.cli.options import whole_number


# fmt: off
def add_csv_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("CSV; a file that is ambiguous without these is refused")
    add = group.add_argument
    add("--encoding", metavar="NAME", help="such as windows-1250 (default: found from the file)")
    add("--delimiter", metavar="CHAR", type=lambda given: "\t" if given == r"\t" else given,
        help="default: found from the file")
    add("--no-header", action="store_true", help="the columns are column_1, column_2 and so on")
    add("--skip-rows", metavar="N", type=whole_number,
        help="lines above the header; 0 says that the first row is the header")
    add("--skip-footer", metavar="N", type=whole_number,
        help="rows below the last record; 0 says that the last row is a record")
    mark = group.add_mutually_exclusive_group().add_argument
    mark("--decimal-comma", action="store_true", help="1.234,5 is a number")
    mark("--decimal-point", action="store_true", help="1,234.5 is a number")
    add("--null", metavar="TEXT", help="a cell that means null, as an empty one does")
    add("--as-text", action="store_true", help="send columns of numbers as strings too")
# fmt: on


def given_csv_flags(options: argparse.Namespace) -> dict[str, Any]:
    """By the names of `CsvOptions`."""
    names = "encoding", "delimiter", "no_header", "skip_rows", "skip_footer", "null", "as_text"
    values = {name: getattr(options, name) for name in (*names, "decimal_comma", "decimal_point")}
    return {
        name: value for name, value in values.items() if value is not None and value is not False
    }
