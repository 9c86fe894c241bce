"""Bytes worked out from the wire format, since a round trip hides a mistake made both ways."""

import struct

import pytest

from kbroker.protocol import varint
from kbroker.protocol.apis import Api
from kbroker.protocol.codec import (
    decode,
    decode_response,
    encode,
    encode_request,
    read_request_header,
    skip_header_tags,
)
from kbroker.protocol.errors import MalformedError
from kbroker.protocol.messages.api_versions import ApiRange, ApiVersionsResponse
from kbroker.protocol.messages.fetch import FetchRequest, ReplicaState
from kbroker.protocol.messages.heartbeat import HeartbeatRequest, HeartbeatResponse
from kbroker.protocol.messages.metadata import MetadataRequest, WantedTopic
from kbroker.protocol.reader import MAX_ITEMS_PER_MESSAGE, MAX_STRING_BYTES
from tests.protocol.reference_decoder import read_signed

hexed = bytes.fromhex


def fetch_v15_with_tags(tags):
    return encode(FetchRequest(), 15, flexible=True)[:-1] + hexed(tags)


@pytest.mark.parametrize(
    ("value", "text"),
    [(0, "00"), (-1, "01"), (63, "7e"), (64, "8001"), (-65, "8101"), (-(2**63), "ff" * 9 + "01")],
)
def test_signed_varints(value, text):
    assert varint.signed(value).hex() == text
    assert read_signed(hexed(text), 0) == (value, len(text) // 2)


def test_endless_varint_is_malformed():
    with pytest.raises(MalformedError):
        varint.read_unsigned(b"\x80" * 11, 0)


@pytest.mark.parametrize(
    ("version", "text"),
    [
        (0, "00000015 000c 0000 00000007 0001 63      0001 67 00000002 0001 6d"),
        (3, "00000017 000c 0003 00000007 0001 63      0001 67 00000002 0001 6d ffff"),
        (4, "00000016 000c 0004 00000007 0001 63 00     02 67 00000002   02 6d 00 00"),
    ],
)
def test_request_frames(version, text):
    assert encode_request(HeartbeatRequest("g", 2, "m"), version, 7, "c") == hexed(text)


def test_flexible_response_header_has_tags_except_for_api_versions():
    heartbeat = hexed("00000007 00   00000000 001b 00")
    assert decode_response(Api.HEARTBEAT, 4, heartbeat) == (7, HeartbeatResponse(0, 27))
    versions = hexed("00000007   0000 02 0012 0000 0004 00 00000000 00")
    expected = ApiVersionsResponse(0, [ApiRange(18, 0, 4)])
    assert decode_response(Api.API_VERSIONS, 3, versions) == (7, expected)


def test_librdkafkas_overlong_request_for_all_topics():
    assert decode(MetadataRequest, hexed("00000000010000"), 12, flexible=True).topics is None


def test_none_is_written_as_empty_where_the_version_has_no_null():
    assert encode(MetadataRequest(None), 0, flexible=False) == hexed("00000000")
    assert encode(MetadataRequest(None), 1, flexible=False) == hexed("ffffffff")
    assert encode(MetadataRequest([WantedTopic(name=None)]), 1, flexible=False).endswith(b"\0\0")


def test_null_in_a_field_that_has_none_is_malformed():
    with pytest.raises(MalformedError, match="null"):
        decode(HeartbeatRequest, hexed("ffff 00000002 0000"), 0, flexible=False)


def test_tagged_fields_are_written_in_order_unless_they_are_default():
    request = FetchRequest(cluster_id="c", replica_state=ReplicaState(2, 3))
    tags = "02  00 02 0263  01 0d 00000002 0000000000000003 00"
    assert encode(request, 15, flexible=True) == fetch_v15_with_tags(tags)
    assert encode(FetchRequest(), 15, flexible=True).endswith(hexed("01 01 01 00"))


def test_unknown_tagged_fields_are_skipped():
    data = fetch_v15_with_tags("03  00 02 0263  09 03 ffffff  ff01 00")
    assert decode(FetchRequest, data, 15, flexible=True) == FetchRequest(cluster_id="c")


@pytest.mark.parametrize("tags", ["01  09 05 ff", "01  00 01 04616263", "ffffffff0f  09 00"])
def test_tagged_field_that_overruns_is_malformed(tags):
    with pytest.raises(MalformedError):
        decode(FetchRequest, fetch_v15_with_tags(tags), 15, flexible=True)


def test_header_tags_are_skipped():
    assert skip_header_tags(memoryview(hexed("02 0001aa 0500 77")), 0) == 6


@pytest.mark.parametrize("tags", ["", "01", "01 0005aa", "65" + "0000" * 101])
def test_bad_header_tags_are_malformed(tags):
    with pytest.raises(MalformedError):
        skip_header_tags(memoryview(hexed(tags)), 0)


def test_null_client_id_is_empty():
    header = memoryview(hexed("0012 0003 00000001 ffff"))
    assert read_request_header(header) == (18, 3, 1, "", 10)


def test_number_of_elements_is_bounded():
    count = MAX_ITEMS_PER_MESSAGE + 1
    with pytest.raises(MalformedError, match="elements"):
        decode(MetadataRequest, struct.pack(">i", count) + bytes(2 * count), 1, flexible=False)


def test_string_length_is_bounded_in_flexible_versions_too():
    longest = HeartbeatRequest("g" * MAX_STRING_BYTES)
    assert decode(HeartbeatRequest, encode(longest, 4, flexible=True), 4, flexible=True) == longest
    longest.group_id += "g"
    with pytest.raises(MalformedError, match="too long"):
        decode(HeartbeatRequest, encode(longest, 4, flexible=True), 4, flexible=True)


def test_text_that_would_not_fit_a_string_again_is_malformed():
    # Each byte that is not UTF-8 becomes a character of three, and names are echoed and stored.
    size = MAX_STRING_BYTES // 3 + 1
    text = struct.pack(">h", size) + b"\xff" * size
    with pytest.raises(MalformedError, match="too long"):
        decode(HeartbeatRequest, text + bytes(6), 0, flexible=False)
    with pytest.raises(MalformedError, match="too long"):
        read_request_header(memoryview(bytes(8) + text))
