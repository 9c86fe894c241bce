import pytest

from kbroker.client.registry_connection import RegistryClientError, _content
from kbroker.pipeline.tables.outages import outage_in


@pytest.mark.parametrize(
    ("status", "reply", "is_outage"),
    [
        (503, b"<html>", True),
        (429, b"", True),
        (500, b'{"error_code": 50001, "message": "store"}', True),
        (401, b"", False),
        (404, b"<html>", False),
        (403, b'{"error_code": 40301, "message": "denied"}', False),
    ],
)
def test_only_a_registry_that_may_recover_is_waited_for(status, reply, is_outage):
    with pytest.raises(RegistryClientError) as raised:
        _content("http://registry", status, reply)
    assert (outage_in(raised.value) is not None) == is_outage
