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
