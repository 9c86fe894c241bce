import pytest

from tests.files.reading import records, refusal, rows


def column(*cells, delimiter=";", **options):
    """The JSON of each cell."""
    text = f"k{delimiter}n\n" + "".join(f'{n}{delimiter}"{each}"\n' for n, each in enumerate(cells))
    return [value.decode().partition('"n":')[2][:-1] for _, value in records(text, **options)]


def test_plain_numbers_keep_their_spelling():
    cells = ["-3", "1.50", "1e-05", "1.5E+03", "123456789012345", "0.1234567890123456789012"]
    assert column(*cells) == cells


@pytest.mark.parametrize(
    "cell",
    [
        *("007", "1234567890123456", "1e5", "12E3", "+49", "1,234", "1 234", "1,5", "5 kg"),
        *("(5)", "5-", "NaN", ".5", " 5", "\uff15", "1_000"),
    ],
)
def test_any_other_spelling_makes_the_column_text(cell):
    notes = []
    assert column("2", cell, notes=notes) == ['"2"', f'"{cell}"']
    assert notes[0].startswith(f"1.csv, line 3: {cell!r} makes the column 'n' text")


def test_a_column_that_a_flag_would_make_numbers_is_told():
    notes = []
    assert column("1.234", "1.234,50", notes=notes) == ['"1.234"', '"1.234,50"']
    assert notes == [
        "1.csv, line 3: '1.234,50' makes the column 'n' text; it would be numbers with "
        "--decimal-comma"
    ]


def test_a_decimal_comma():
    cells = "1.234", "-1.234,50", "0,5", "1 234,5", "1\xa0234\xa0567", "1234,5", "1,234", ""
    expected = ["1234", "-1234.50", "0.5", "1234.5", "1234567", "1234.5", "1.234", "null"]
    assert column(*cells, decimal_comma=True) == expected


def test_a_decimal_point():
    cells = "1.234", "1,234", "-1,234,567.50", "1'234.5", "1 234"
    assert column(*cells, decimal_point=True) == ["1.234", "1234", "-1234567.50", "1234.5", "1234"]


@pytest.mark.parametrize(
    "cell", ["1.5", "12.03.2026", "01,5", "0.123", "1.234 567", "192.168.100.200", "1.23,4"]
)
def test_a_decimal_comma_leaves_other_cells_alone(cell):
    assert column(cell, decimal_comma=True) == [f'"{cell}"']


@pytest.mark.parametrize(
    "texts",
    [
        ["k;n\na;12\nb;1.234\n"],
        ['k,n\n"1.234,50",12\n"2,5",1.234\n'],
        ["k\tn\n1.234.567\t12\n1\t1.234\n"],
        ["k,n\na,12\nb,1.234\n", 'k,n\n"1,5",1\n'],
        ["k;n\na;12\nb;1.234\n", "k,n\nc,1.5\n"],
    ],
)
def test_a_point_that_may_mark_thousands_needs_a_flag(texts):
    complaint = refusal(*texts)
    assert "1.csv, line 3, has 1.234 in the column 'n': give --decimal-comma" in complaint
    assert rows(texts[0], decimal_comma=True)[1]["n"] == 1234
    assert rows(texts[0], decimal_point=True)[1]["n"] == 1.234
    assert rows(texts[0], as_text=True)[1]["n"] == "1.234"


@pytest.mark.parametrize(
    "text", ["k,n\na,1.234\n", "k\tn\na\t1.234\n", "k;n\na;1.234\nb;0.125\n", "k;n\n2.5;1.234\n"]
)
def test_a_point_that_is_decimal(text):
    assert rows(text)[0]["n"] == 1.234


def test_null_cells_and_keys():
    found = records("k,n\nNA,1\n,NA\n1.50,\n", key="k", null="NA")
    assert found == [
        (None, b'{"k":null,"n":1}'),
        (None, b'{"k":null,"n":null}'),
        (b"1.50", b'{"k":1.50,"n":null}'),
    ]


def test_amounts_with_a_currency_are_told_to_be_text():
    notes = []
    assert column("$-4.50", "$-1", notes=notes) == ['"$-4.50"', '"$-1"']
    assert notes == ["1.csv, line 2: '$-4.50' makes the column 'n' text"]
