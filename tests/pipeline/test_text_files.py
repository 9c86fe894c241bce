"""The encoding that the start of a file shows, in the spelling that Spark takes."""

from io import BytesIO

import pytest

from kbroker.pipeline.text_files import head_of

TEXT = "zip,city\n80331,München\n"


@pytest.mark.parametrize(
    ("mark", "codec", "name"),
    [
        ("", "utf-8", "UTF-8"),
        ("\ufeff", "utf-8", "UTF-8"),
        ("", "utf-16-le", "UTF-16LE"),
        ("", "utf-16-be", "UTF-16BE"),
        ("\ufeff", "utf-16-le", "UTF-16"),
        ("\ufeff", "utf-16-be", "UTF-16"),
        ("\ufeff", "utf-32-le", "UTF-32"),
        ("\ufeff", "utf-32-be", "UTF-32"),
    ],
)
def test_each_encoding_is_named_and_decoded(mark, codec, name):
    assert head_of(BytesIO((mark + TEXT).encode(codec))) == (name, TEXT, True)


@pytest.mark.parametrize(
    ("data", "name", "text"),
    [
        (b"", "UTF-8", ""),
        (b"a", "UTF-8", "a"),
        (b"a\n", "UTF-8", "a\n"),
        (b"a\n1", "UTF-8", "a\n1"),
        (b"\xef\xbb\xbf", "UTF-8", ""),
        (b"\xff\xfe", "UTF-16", ""),
        (b"a\0", "UTF-16LE", "a"),
        (b"\0a", "UTF-16BE", "a"),
        (b"id\0\0\n1\0", "UTF-8", "id\0\0\n1\0"),
        ("a\u4e00".encode("utf-16-le"), "UTF-16LE", "a\u4e00"),
        ("a\n".encode("utf-32-le"), "UTF-32LE", "a\n"),
        ("a\n".encode("utf-32-be"), "UTF-32BE", "a\n"),
    ],
)
def test_short_files_and_nul_bytes(data, name, text):
    assert head_of(BytesIO(data)) == (name, text, True)
