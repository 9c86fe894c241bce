"""A file's encoding: from its first bytes, from all of it being UTF-8, or from chardet."""

import codecs
import json
import re
from collections.abc import Iterable
from typing import TypedDict

from kbroker.files.errors import FileError, missing_library

_OTHER_KINDS = {
    b"PK\3\4": "a workbook or a zip file, not text: export it as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook, not text: export it as CSV",
    b"PAR1": "Parquet, not text: load it with the format parquet",
    b"\x1f\x8b\x08": "compressed: decompress it",
}
_MARKS = codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE
_WESTERN = "cp1252"
# What spreadsheets save. With every code page, chardet finds rare ones in short Western words.
_CANDIDATES = (
    *(f"cp{page}" for page in (850, 874, 932, 949, *range(1250, 1258))),
    *("big5hkscs", "euc_jis_2004", "gb18030", "iso8859-2", "koi8-r", "mac-roman"),
)
_SAMPLE_BYTES = 16 * 1024
_MAX_WORD_BYTES = 200
_WORD = re.compile(rb"[\x40-\xff]+")
# Currency signs and punctuation beside a word say nothing about its language.
_SYMBOLS = "€°®©™“”‘’–—…•§µ²½\xa0".encode(_WESTERN)  # noqa: RUF001
_POUND = "£".encode(_WESTERN)  # Before a letter, it is Windows-1250's Ł.
_ICELANDIC = frozenset("ðþýÐÞÝ")  # Or Turkish, which chardet scores alike in a short sample.
# Short samples that chardet gives to any code page: signs and words that stand alone, words with
# only those accents that the Latin pages of Windows share, and a Nordic ø where no Czech ř stands.
_PLAINLY_WESTERN = re.compile(
    r"[àØ×÷±¥¼¾]|[ck]?m³|"  # noqa: RUF001
    r"(?=.*[A-Za-z]{2})([A-ZÄÉÖÜ]+|[A-ZÄÉÖÜ]?[a-zäéöü]*([b-df-hj-np-tv-z]ø)?)"
)
_TRADE_MARK = "™".encode(_WESTERN)  # Before a letter, it is code page 850's Ö.
_SURE_CONFIDENCE, _SURE_LEAD = 0.2, 4


class Evidence(TypedDict):
    """What the whole of a file says about its encoding."""

    line: int  # The first that is not UTF-8, or 0.
    has_utf8: bool
    words: bytes  # A sample of those that are not UTF-8.


def marked_encoding(name: str, head: bytes, given: str | None = None) -> str | None:
    """A byte-order mark decides, then the user, then the zero bytes of UTF-16 and UTF-32."""
    for start, kind in _OTHER_KINDS.items():
        if head.startswith(start):
            raise FileError(f"{name} is {kind}")
    found = json.detect_encoding(head)
    if given is not None and not head.startswith(_MARKS):
        return given
    return None if found == "utf-8" else found


def gather_evidence(chunks: Iterable[bytes]) -> Evidence:
    lines, first_line, has_utf8, rest = 0, 0, False, b""
    words = bytearray()

    def read(data: bytes) -> None:
        nonlocal lines, first_line, has_utf8
        try:
            has_utf8 |= len(data.decode()) < len(data)
        except UnicodeDecodeError as error:
            first_line = first_line or lines + data.count(b"\n", 0, error.start) + 1
            # A whole cell, as Windows-1252 has a few pairs that pass for UTF-8, such as ß“.
            for cell in dict.fromkeys(re.split(rb"[,;|\t\r\n]", data)):
                if cell.isascii():
                    continue
                if _is_utf8(cell):
                    has_utf8 = True
                elif len(words) < _SAMPLE_BYTES:
                    found = filter(_shows_language, _WORD.findall(cell[:_SAMPLE_BYTES]))
                    words.extend(b"".join(b" " + word[:_MAX_WORD_BYTES] for word in found))
        lines += data.count(b"\n")

    for chunk in chunks:
        data = rest + chunk
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if not end and len(data) > _SAMPLE_BYTES:  # Cut before a character's first byte.
            last = range(len(data))[:-5:-1]
            end = next((at for at in last if data[at] & 0xC0 != 0x80), len(data))
        read(data[:end])
        rest = data[end:]
    read(rest)
    return {"line": first_line, "has_utf8": has_utf8, "words": bytes(words)}


def detected_encoding(name: str, evidence: Evidence) -> str:
    """Windows-1252 is taken unless another reading is clearly likelier. That one must be sure."""
    if not evidence["line"]:
        return "utf-8"
    words = evidence["words"] + b" "
    readings = _readings(words) if words.strip() else {" ": (_WESTERN, 1.0)}
    (best, confidence), (_, second), *_ = *readings.values(), ("", 0.0), ("", 0.0)
    western = words.decode(_WESTERN, "replace")
    share = readings.get(western, ("", 0.0))[1] / (confidence or 1)
    is_plain = all(map(_PLAINLY_WESTERN.fullmatch, western.split()))
    if not is_plain and share < (1 if _ICELANDIC & set(western) else 0.5):
        if confidence >= max(_SURE_CONFIDENCE, _SURE_LEAD * second) and not evidence["has_utf8"]:
            return best
        example = words.split()[0][:40]
        raise FileError(
            f"{name}, line {evidence['line']}, is not UTF-8, and its encoding is in doubt: give "
            f"--encoding, such as {best or 'cp1250'} for "
            f"{example.decode(best or 'cp1250', 'replace')!r} or {_WESTERN} for "
            f"{example.decode(_WESTERN, 'replace')!r}"
        )
    if evidence["has_utf8"]:
        raise FileError(
            f"{name}, line {evidence['line']}, is not UTF-8, and other text in it is: save all of "
            "it in one encoding, or name that with --encoding"
        )
    return _WESTERN


def _readings(words: bytes) -> dict[str, tuple[str, float]]:
    """Each text that the words may be, with its encoding and confidence, the likeliest first."""
    try:
        import chardet
    except ModuleNotFoundError as error:
        raise missing_library(error) from None
    readings: dict[str, tuple[str, float]] = {}
    for guess in chardet.detect_all(
        words, ignore_threshold=True, include_encodings=_CANDIDATES, compat_names=False
    ):
        if encoding := guess["encoding"]:
            readings.setdefault(words.decode(encoding, "replace"), (encoding, guess["confidence"]))
    return readings


def _shows_language(word: bytes) -> bool:
    if word.startswith(_TRADE_MARK) and word[1:2].isalpha():
        return True
    return not word.strip(_SYMBOLS).removesuffix(_POUND).isascii()


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
