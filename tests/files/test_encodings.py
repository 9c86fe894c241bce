import sys

import pytest

from tests.files.reading import records, refusal, rows
from tests.support.csv_samples import EXPECTED, SAVED_AS


def table(text):
    return f"id,name\n1,{text}\n"


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("chunk_bytes", [1, 7, 2**16])
def test_a_file_gives_the_clean_ones_records(saved_as, chunk_bytes):
    assert records(SAVED_AS[saved_as], key="zip", chunk_bytes=chunk_bytes) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        *("Zoë", "Café Nero", "Müller", "Größe", "São Paulo", "Søren Ærø", "Niño", "Þórður"),
        *("café", "Tromsø", "Bodø Müller", "ÉCOLE", "2 à 3", "Ø 12", "±5", "¥100", "µg/m³"),
        *("£5", "5 €", "20°C", "“hi” – it’s", "„Gruß“", "1\xa0234", "Nestlé®", "Škoda"),  # noqa: RUF001
    ],
)
def test_windows_1252_needs_no_flag(text):
    notes = []
    assert rows(table(text).encode("cp1252"), notes=notes) == [{"id": 1, "name": text}]
    assert "read as cp1252" in notes[0]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((text, "cp1250") for text in ("Łódź", "Łukasz", "Dvořák", "Győr", "Kovačić", "Braşov")),
        ("Kovář", "cp1250"),
        *((text, "cp1254") for text in ("Erdoğan", "Işık")),  # noqa: RUF001
        ("Иван", "cp1251"),
        ("Αθήνα", "cp1253"),
        ("Müller", "mac-roman"),
        *((text, "cp850") for text in ("Köln", "Straße", "Österreich")),
        ("Rīga", "cp1257"),
        ("東京", "cp932"),
    ],
)
def test_an_encoding_in_doubt_needs_the_flag(text, encoding):
    data = table(text).encode(encoding)
    assert "line 2, is not UTF-8, and its encoding is in doubt: give --encoding" in refusal(data)
    assert rows(data, encoding=encoding) == [{"id": 1, "name": text}]


def test_another_encoding_that_is_sure_needs_no_flag():
    text = "Иван Петров из Москвы и Анна Смирнова из Казани"
    assert rows(table(text).encode("cp1251")) == [{"id": 1, "name": text}]


def test_the_whole_file_decides():
    data = b"id,name\n" + b"1,a\n" * 300_000 + "2,Café\n".encode("cp1252")
    assert rows(data)[-1] == {"id": 2, "name": "Café"}


@pytest.mark.parametrize("between", [b"\n2,", b","])
def test_utf_8_with_a_stray_byte_is_not_taken_for_windows_1252(between):
    data = "a,b\n1,Müller".encode() + between + "Café\n".encode("cp1252")
    assert "is not UTF-8, and other text in it is" in refusal(data)


def test_a_wrong_encoding_names_the_line():
    assert "line 3, is not utf-8" in refusal(b"a,b\n1,2\n3,\xe9\n", encoding="utf-8")
    assert "no encoding 'rot13'" in refusal(b"a\n", encoding="rot13")


def test_a_byte_order_mark_overrules_the_flag():
    marked, plain = table("é").encode("utf-8-sig"), table("ő").encode("cp1250")
    assert [each["name"] for each in rows(marked, plain, encoding="cp1250")] == ["é", "ő"]


@pytest.mark.parametrize(
    ("data", "cause"), [(b"PK\3\4..", "a workbook"), (b"\x1f\x8b\x08\0", "compressed")]
)
def test_other_kinds_of_file_are_named(data, cause):
    assert cause in refusal(data)


@pytest.mark.parametrize("library", ["chardet", "clevercsv"])
def test_a_missing_library_is_named_with_its_extra(library, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    complaint = refusal(table("Café").encode("cp1252"))
    assert f"needs {library}: pip install 'kbroker[arrow]'" in complaint
