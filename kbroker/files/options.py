"""What a user says about CSV files."""

from typing import NamedTuple

from kbroker.files.errors import FileError


class CsvOptions(NamedTuple):
    """None leaves a matter to the reader, which refuses the file if it is in doubt."""

    key: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    no_header: bool = False
    skip_rows: int | None = None
    skip_footer: int | None = None
    decimal_comma: bool = False
    decimal_point: bool = False
    null: str | None = None
    as_text: bool = False

    @property
    def decimal_mark(self) -> str | None:
        return "," if self.decimal_comma else "." if self.decimal_point else None

    def check(self) -> None:
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise FileError(
                f"the delimiter must be one character, and no quote or line end: {self.delimiter!r}"
            )
        if self.decimal_comma and self.decimal_point:
            raise FileError("give --decimal-comma or --decimal-point, not both")
        if min(self.skip_rows or 0, self.skip_footer or 0) < 0:
            raise FileError("--skip-rows and --skip-footer must not be negative")
        try:
            "a".encode("utf-8" if self.encoding is None else self.encoding)
        except (LookupError, ValueError):
            raise FileError(
                f"there is no encoding {self.encoding!r}: give one such as utf-8 or windows-1252"
            ) from None
