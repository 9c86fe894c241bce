"""The headers of requests and responses, and the error codes, as Kafka's classes have them."""

import pytest

from kbroker.api.route import Route
from kbroker.api.router import core_handler
from kbroker.api.table import OWN, SERVED
from kbroker.protocol import codec
from kbroker.protocol.apis import Api
from kbroker.protocol.errors import Error

CORRELATION_ID = -1_234_567

each_api = pytest.mark.parametrize("api", SERVED, ids=lambda api: api.title)


def unframed(frame):
    assert int.from_bytes(frame[:4]) == len(frame) - 4
    return frame[4:]


@each_api
@pytest.mark.parametrize("client_id", [None, "", "é🙂" * 100], ids=["null", "empty", "long"])
def test_request_header(api, client_id, judge):
    for version in api.versions:
        header_version, _ = judge.ask("header_versions", key=api.key, version=version)
        fields = api.key, version, CORRELATION_ID, client_id
        names = "requestApiKey", "requestApiVersion", "correlationId", "clientId"
        header = judge.write("RequestHeader", header_version, dict(zip(names, fields, strict=True)))
        request, flexible = api.request_type(), api.is_flexible(version)
        frame = memoryview(header + codec.encode(request, version, flexible=flexible))

        *read, end = codec.read_request_header(frame)
        assert read == [*fields[:3], client_id or ""]
        assert (codec.skip_header_tags(frame, end) if flexible else end) == len(header)
        if client_id is not None:
            assert unframed(codec.encode_request(request, *fields[1:])) == frame


@each_api
def test_response_header(api, judge):
    # An extension's API has no core handler, and its responses are encoded like any other's.
    handler = core_handler(api if api in SERVED + OWN else Api.API_VERSIONS)
    for version in api.versions:
        _, header_version = judge.ask("header_versions", key=api.key, version=version)
        header = judge.write("ResponseHeader", header_version, {"correlationId": CORRELATION_ID})
        response, flexible = api.response_type(), api.is_flexible(version)
        body = codec.encode(response, version, flexible=flexible)

        assert (
            unframed(Route(api, version, handler).encode(response, CORRELATION_ID)) == header + body
        )
        read = codec.decode(api.response_type, body, version, flexible=flexible)
        assert codec.decode_response(api, version, header + body) == (CORRELATION_ID, read)


def test_error_codes_have_kafkas_names_and_numbers(judge):
    kafka = judge.ask("errors")
    ours = {name: int(error) for name, error in Error.__members__.items()}
    assert ours == {name: kafka.get(name) for name in ours}
