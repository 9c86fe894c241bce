"""Which rows are the header, the records, or neither."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.files.reading import records, refusal, rows
from tests.support.csv_samples import STATEMENT

BODY = "Date,Payee,Amount\n2026-01-05,Tea,-4.50\n2026-01-06,Pay,25\n"
PAYMENTS = [
    {"Date": "2026-01-05", "Payee": "Tea", "Amount": -4.5},
    {"Date": "2026-01-06", "Payee": "Pay", "Amount": 25},
]


@pytest.mark.parametrize(
    "preamble",
    [
        "Account:,Everyday 0000,\nBalance:,12.00,\n",
        "Account:,Everyday 0000\nBalance:,12.00\n\n",
        "Account,Everyday,EUR\nBalance,today,12.00\n",
        "Account,Everyday,EUR\n",
        "Statement\nFrom,2026-01-01,\n,,\n",
        "Details,,Values\n",
        "Exported by Ann, Accounts\n",
    ],
)
def test_a_preamble_is_refused_with_the_rows_to_skip(preamble):
    count = preamble.count("\n")
    assert f"'Date,Payee,Amount': give --skip-rows {count} if so" in refusal(preamble + BODY)
    assert rows(preamble + BODY, skip_rows=count) == PAYMENTS


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (STATEMENT, 2),
        ("Account:,Everyday 0000,\nBalance:,12.00,\nDate,Payee,Amount\n", 2),
        ("Account:,Everyday\nOwner:,Ann\nName,City\nBob,Rome\n", 2),
        ("Account,Everyday,\nName,City,Land\nBob,Rome,Italy\n", 1),
        ("Konto;Giro\nStand;12,00\n\nName;Betrag\nBob;1,5\n", 3),
        ("name\nSmith,J\nDoe,K\n", 1),
    ],
)
def test_other_tops_that_leave_the_header_in_doubt(text, count):
    assert f"give --skip-rows {count} if so" in refusal(text)


def test_skipped_lines_may_hold_anything():
    assert rows('a "quote\n"open;;;\n' + BODY, skip_rows=2) == PAYMENTS


def test_a_skipped_title_is_told():
    notes = []
    assert rows("Statement\n" + BODY, notes=notes) == PAYMENTS
    assert notes == ["1.csv: skipping what is above the header on line 2, 'Date,Payee,Amount'"]


@pytest.mark.parametrize(
    "text",
    [
        "ann,1.5\nbob,2\n",
        "ann,2000\nbob,150\n",
        "ann,1985\nbob,1990\n",
        "ann,5%\nbob,7%\n",
        "2026-01-05,Tea\n2026-01-06,Pay\n",
        "ann,a@example.com\nbob,b@example.com\n",
        "ann,Rome\nbob,Rome\n",
        "A-100,tea\nA-101,milk\n",
        "ann,true\nbob,false\n",
        "ann,NA\nbob,3\n",
        "ann,,x\nbob,3,y\n",
        "ann;1,5\nbob;2\n",
        "7\n8\n",
    ],
)
def test_a_first_row_that_looks_like_a_record_is_not_lost(text):
    assert "give --no-header if so, or --skip-rows 0" in refusal(text)
    assert len(rows(text, no_header=True)) == 2
    assert len(rows(text, skip_rows=0)) == 1


def test_columns_without_a_header_are_numbered():
    found = records("ann,1\n", no_header=True, key="column_1")
    assert found == [(b"ann", b'{"column_1":"ann","column_2":1}')]


def test_a_header_that_nothing_confirms_is_told():
    notes = []
    assert rows("name,city\nann,Rome\n", notes=notes) == [{"name": "ann", "city": "Rome"}]
    assert "give --no-header" in notes[0]


@pytest.mark.parametrize(
    ("text", "first"),
    [
        (",n\n0,5\n1,6\n", {"column_1": 0, "n": 5}),
        (",0,1\n0,a,b\n", {"column_1": 0, "0": "a", "1": "b"}),
        ("a,,c\n1,2,3\n", {"a": 1, "column_2": 2, "c": 3}),
        ("land,2019,2020\nDE,1.5,2\n", {"land": "DE", "2019": 1.5, "2020": 2}),
        ("land,2020\nDE,1.5\n", {"land": "DE", "2020": 1.5}),
        ("id,2020\n1,1500\n", {"id": 1, "2020": 1500}),
        ("land,1990,2015,2020\nDE,1,2,3\n", {"land": "DE", "1990": 1, "2015": 2, "2020": 3}),
        ("name,1,2,3\na,5,6,7\n", {"name": "a", "1": 5, "2": 6, "3": 7}),
        ("model,25%,75%\na,1,2\n", {"model": "a", "25%": 1, "75%": 2}),
        ("item,n\na,TBD\nb,2\n", {"item": "a", "n": "TBD"}),
        ("shop,size\na,XL\na,42\n", {"shop": "a", "size": "XL"}),
        ("name,n,note\na,1,x\nb,2,y\nc,3,\n", {"name": "a", "n": 1, "note": "x"}),
        ("land,2020-01-22\nDE,1\n", {"land": "DE", "2020-01-22": 1}),
        ("name,age\nann,unknown\nbob,3\n", {"name": "ann", "age": "unknown"}),
        ("name,size\na,1\nb,XL\nc,3\n", {"name": "a", "size": "1"}),
        ("Name:,Age:\nann,3\n", {"Name:": "ann", "Age:": 3}),
        ("name,\nann,\nbob,\n", {"name": "ann"}),
        ("path\na|b\nc\nd\n", {"path": "a|b"}),
        ("a;b\n1,5;2,5\n3,5;4,5\n", {"a": "1,5", "b": "2,5"}),
        ("id,tags\n1,a;b;c;d\n2,e;f;g;h\n", {"id": 1, "tags": "a;b;c;d"}),
        ("a,b\n1,5\" disk\n2,'x'\n", {"a": 1, "b": '5" disk'}),
        ("a,b\n1,C:\\dir\\\n2,x\0\n", {"a": 1, "b": "C:\\dir\\"}),
        ("sep=:\na:b\n1:2\n", {"a": 1, "b": 2}),
        ("firm,n\nShell,1\nTotal,5\nBP,2\n", {"firm": "Shell", "n": 1}),
        ("id,name\n1,a\n2,b\n3,\n", {"id": 1, "name": "a"}),
    ],
)
def test_files_that_need_no_flag(text, first):
    assert rows(text)[0] == first


@pytest.mark.parametrize(
    "footer",
    [
        "Total,,20.50\n",
        ",Summe:,20.50\n",
        ",,20.50\n",
        "Carried forward,,7\n",
        "\nTotal,,20.50\nPrinted on Monday,,\n",
        "2 rows\n",
        "\nEnd of report\nPage 1\n",
    ],
)
def test_a_footer_is_refused_with_the_rows_to_skip(footer):
    count = len(footer.strip().splitlines())
    assert f"--skip-footer {count} " in refusal(BODY + footer)
    assert rows(BODY + footer, skip_footer=count) == PAYMENTS


@pytest.mark.parametrize(
    "last_rows",
    [
        "Total,500\n",
        "Total,501\n",
        "Subtotal A,500\nEni,9\nSubtotal B,9\nTotal,509\n",
        'Eni,"1,000"\nTotal,1500\n',
        "Total:,7\n",
        "\nTotal,7\n",
    ],
)
def test_a_last_row_that_may_be_a_total(last_rows):
    text = "firm,n\nShell,300\nBP,200\n" + last_rows
    assert "--skip-footer 0 if it is a record" in refusal(text)
    assert rows(text, skip_footer=0)[-1]["firm"].startswith("Total")


def test_a_last_row_named_total_that_sums_up_nothing_is_a_record():
    notes = []
    found = rows("firm,n\nShell,300\nBP,200\nTotal,180\n", notes=notes)
    assert found[-1] == {"firm": "Total", "n": 180}
    assert notes == [
        "1.csv, line 4: 'Total,180' is taken for a record; if it is a total, give --skip-footer 1"
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1,2\n1,2,3\n3,4\n", "line 3, is a row without the header's 2 fields, '1,2,3'"),
        ('a,b\n1,"x\ny"\n1\n3,4\n', "line 4, is a row without the header's 2 fields, '1'"),
        ("a,b\n1,2,\n3,4,\n", "line 2, is a row without the header's 2 fields"),
        ('a,b\n1,"open\n2,3\n4,5\n', "line 2, has a quote that is never closed"),
        ('a,b\n1,"open\n2,3\n4,"x"\n', "line 2, has a quote in the middle"),
        ('"a,b\n1,2\n', "line 1, has a quote that is never closed"),
        ("a,a\n1,2\n", "two columns named 'a'"),
        ("column_2,,c\n1,2,3\n", "two columns named 'column_2'"),
        (BODY + BODY, "line 4, repeats the header"),
        ("item,mass\n,kg\ntea,1\n", "may have its header on line 2"),
        ("item,price\n,$\ntea,1\n", "may have units on line 2"),
        ("Source,World Bank,\nland,2019,2020\nDE,1,2\n", "header below line 1"),
        ("Source:,World Bank\nland,2019\nDE,1\n", "header below line 1"),
        ("name;price, EUR\ntea;1,5\n", "alike: give --delimiter"),
        ("price\n1,5\n2,5\n", "--delimiter ';' if it has one column"),
        ("", "is empty"),
        (" \n,,\n", "is empty"),
    ],
)
def test_faults_are_named(text, cause):
    assert cause in refusal(text)


def test_a_decimal_comma_is_no_delimiter_where_another_fits():
    found = rows("tea;1,5\n", no_header=True, decimal_comma=True)
    assert found == [{"column_1": "tea", "column_2": 1.5}]


def test_each_file_has_its_own_dialect_and_order_of_columns():
    found = records("a,b\n1,x\n", "", "b;a\ny;2\n".encode("utf-16"), "a\tb\n03\tz\n")
    assert [value for _, value in found] == [
        b'{"a":"1","b":"x"}',
        b'{"a":"2","b":"y"}',
        b'{"a":"03","b":"z"}',
    ]


def test_files_must_have_the_same_columns():
    assert "1.csv and 2.csv has the column 'b'" in refusal("a,b\n1,2\n", "a,c\n1,2\n")


def test_a_missing_key_column():
    assert "no column 'zip': choose one of 'Zip'" in refusal("Zip,b\n1,2\n", key="zip")


@pytest.mark.parametrize("line", [1, 2, 300])
def test_a_cell_of_two_megabytes(line):
    table = [[n, "x" * (2_000_000 if n == line else 1)] for n in range(1, 301)]
    found = rows("n,text\n" + "".join(f"{n},{text}\n" for n, text in table))
    assert [list(each.values()) for each in found] == table


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.lists(st.lists(st.text("ab,;|\t\"' \\\r\né", max_size=6), min_size=2, max_size=2)),
    st.sampled_from(",;\t|"),
)
def test_what_the_csv_module_writes_is_read_back(cells, delimiter):
    table = [[n, f"x{one}", f"y{other}"] for n, (one, other) in enumerate(cells)]
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([["n", "a", "b"], *table])
    assert [list(each.values()) for each in rows(text.getvalue())] == table
