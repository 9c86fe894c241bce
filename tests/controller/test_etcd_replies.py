"""Which of etcd's errors are worth taking to another member."""

import ssl

import pytest

from kbroker.config.broker import BrokerConfig
from kbroker.controller.etcd_diagnosis import EtcdReplyError, GatewayCutOffError, explain_failures
from kbroker.controller.etcd_gateway import EtcdRejectedError, parse_reply


@pytest.mark.parametrize(
    ("status", "content", "kind", "words"),
    [
        (429, b'{"code": 8, "message": "database space exceeded"}', EtcdRejectedError, "space"),
        (
            429,
            b'{"code": 8, "message": "etcdserver: too many requests"}',
            EtcdReplyError,
            "too many",
        ),
        (503, b'{"code": 14, "message": "etcdserver: no leader"}', EtcdReplyError, "no leader"),
        (503, b'{"code": 14, "message": "connection closed"}', GatewayCutOffError, "closed"),
        (400, b"CommonName of client will be ignored", EtcdReplyError, "CommonName"),
        (404, b"page not found", EtcdReplyError, "enable-grpc-gateway"),
    ],
)
def test_a_refusal_keeps_its_words(status, content, kind, words):
    with pytest.raises(kind, match=words) as raised:
        parse_reply(status, content, "http://etcd")
    assert type(raised.value) is kind


@pytest.mark.parametrize("error", [ConnectionResetError(), BrokenPipeError(), ssl.SSLEOFError()])
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_hang_up_over_tls_may_be_a_refused_certificate(error, scheme):
    (endpoint,) = BrokerConfig({"etcd.endpoints": f"{scheme}://127.0.0.1:1"}).etcd_endpoints
    explained = explain_failures({endpoint: error})
    assert ("check etcd.ssl.certificate.location" in explained) == (scheme == "https")
