"""`json.loads` judges the decoder: a record is reproduced exactly, or it is rejected."""

import json

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from kbroker.columns.decoder import RecordDecoder
from kbroker.columns.names import field_name
from tests.support.raw_records import outcomes, raw_batch

NONE = pa.schema([])
seeded = settings(max_examples=150, derandomize=True, deadline=None, database=None)

names = st.sampled_from(["a", "A", "b", "a b", "a_b", "", "_kafka", "value", "v", "é"])
small = st.integers(-(2**53), 2**53)
doubles = st.floats(allow_nan=False, allow_infinity=False)
texts = st.text(max_size=5) | st.just("2024-01-02")
edges = st.sampled_from([2**53 + 1, -(2**63), 2**63, 2**64, "\udc00", float("nan")])
anything = st.recursive(
    st.sampled_from([None, [], {}]) | st.booleans() | small | doubles | texts | edges,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=5,
)


def objects(members):
    return st.dictionaries(names, members, max_size=4).map(
        lambda fields: st.fixed_dictionaries({}, optional=fields)
    )


# Each of these is itself a strategy, for values that all fit one column.
kinds = st.recursive(
    st.sampled_from([st.booleans(), st.integers(-(2**63), 2**63 - 1), small | doubles, texts]),
    lambda inner: (
        inner.map(lambda kind: st.lists(st.none() | kind, max_size=3))
        | objects(inner.map(lambda kind: st.none() | kind))
    ),
    max_leaves=6,
)


@st.composite
def spelt(draw, values):
    options = {"indent": draw(st.sampled_from([None, 1])), "ensure_ascii": draw(st.booleans())}
    return json.dumps(draw(values), **options).encode(errors="surrogatepass")


@st.composite
def damaged(draw, values):
    text = draw(spelt(values))
    start = draw(st.integers(0, len(text)))
    stop = draw(st.sampled_from([start, start + 1, len(text)]))
    patches = [b"", b"}", b"{", b'"', b",", b"\n", b"\xff", b"0", b".5", b'"a":1,', text]
    return text[:start] + draw(st.sampled_from(patches)) + text[stop:]


@st.composite
def topics(draw, is_clean):
    """Records come in runs, since Arrow is not asked to read only a few."""
    records = draw(objects(kinds))
    values = spelt(records)
    if not is_clean:
        values |= spelt(anything) | spelt(st.dictionaries(names, anything)) | damaged(records)
    runs = st.tuples(values, st.sampled_from([1, 1, 70]))
    return [text for text, count in draw(st.lists(runs, max_size=8)) for _ in range(count)]


def decode(values, columns=NONE, evolve=True):
    return RecordDecoder(None).decode(raw_batch(values), columns, evolve=evolve)


def members(pairs):
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


def is_blank(value):
    if isinstance(value, dict | list):
        return all(map(is_blank, value.values() if isinstance(value, dict) else value))
    return value is None


def assert_same(stored, data_type, value):
    if isinstance(value, dict):
        columns = {field_name(each): each for each in data_type}
        assert all(is_blank(each) for name, each in value.items() if name not in columns)
        for name, column in columns.items():
            assert_same(stored[column.name], column.type, value.get(name))
    elif isinstance(value, list):
        for stored_item, item in zip(stored, value, strict=True):
            assert_same(stored_item, data_type.value_type, item)
    else:
        assert stored == value  # Python compares an integer and a float exactly.
        assert type(stored) is type(value) or (type(stored), type(value)) == (float, int)


def assert_reproduced(values, decoded):
    decoded.rows.validate(full=True)
    for text, outcome in zip(values, outcomes(decoded), strict=True):
        if isinstance(outcome, dict):
            value = json.loads(text.decode(), object_pairs_hook=members)
            fields = value if isinstance(value, dict) else {"value": value}
            assert_same(outcome, pa.struct(list(decoded.columns)), fields)


@seeded
@given(topics(is_clean=False))
def test_a_record_is_reproduced_or_rejected(values):
    decoded = decode(values)
    assert_reproduced(values, decoded)
    # Alone, a record is read by Python and not by Arrow.
    alone = {each: outcomes(decode([each], decoded.columns, False))[0] for each in set(values)}
    for text, outcome in zip(values, outcomes(decoded), strict=True):
        assert alone[text] == outcome or type(alone[text]) is type(outcome) is str


@seeded
@given(topics(is_clean=True), st.integers(0, 200))
def test_clean_records_are_kept_in_the_same_columns_wherever_the_batch_is_cut(values, cut):
    whole = decode(values)
    first = decode(values[:cut])
    second = decode(values[cut:], first.columns)
    for part, decoded in (values, whole), (values[:cut], first), (values[cut:], second):
        assert decoded.rejected.to_pylist() == []
        assert_reproduced(part, decoded)
    assert second.columns.equals(whole.columns, check_metadata=True)
