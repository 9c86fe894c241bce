"""Messages that name the cause and the remedy for each way in which a call to etcd fails."""

import http.client
import ssl
from collections.abc import Mapping

from kbroker.config.listeners import EtcdEndpoint

_START = "start etcd, or correct --etcd"
_NO_AUTH = (
    "kbroker cannot log in as a user of etcd; run 'etcdctl auth disable', and restrict etcd with "
    "--client-cert-auth"
)
_REMEDIES_BY_PHRASE = {
    "database space exceeded": (
        "its database is full (NOSPACE); compact and defragment it, or raise "
        "--quota-backend-bytes, and then run 'etcdctl alarm disarm'"
    ),
    "user name is empty": _NO_AUTH,
    "permission denied": _NO_AUTH,
    "CommonName of client": _NO_AUTH,
    "no leader": "it has no quorum; bring back a majority of its members",
}
_HUNG_UP = ConnectionResetError, BrokenPipeError, ssl.SSLEOFError, http.client.HTTPException


class EtcdReplyError(OSError):
    """A member answered, but not with a result. Another member may do better."""


class GatewayCutOffError(EtcdReplyError):
    """The gateway answered that it cannot reach the gRPC server of its own member."""


def explain_rejection(endpoint: EtcdEndpoint, message: str) -> str:
    return "; ".join([f"etcd at {endpoint} refuses: {message!r}", *_remedies_in(message)])


def explain_failures(failures: Mapping[EtcdEndpoint, Exception]) -> str:
    causes = "; ".join(
        f"{endpoint}: {getattr(error, 'strerror', None) or _one_line(error)}"
        for endpoint, error in failures.items()
    )
    remedies = dict.fromkeys(advice for each in failures.items() for advice in _remedies_for(*each))
    problem = "does not answer" if list(remedies) == [_START] else "cannot be used"
    return "; ".join([f"etcd {problem} ({causes})", *remedies])


def _remedies_for(endpoint: EtcdEndpoint, error: Exception) -> list[str]:
    if isinstance(error, GatewayCutOffError) and endpoint.is_tls:
        return [
            "etcd's gateway logs in to etcd with the server certificate, so that must allow "
            "clientAuth as well as serverAuth, and be signed by the --trusted-ca-file"
        ]
    if isinstance(error, EtcdReplyError):
        return _remedies_in(str(error))
    if isinstance(error, ssl.SSLCertVerificationError):
        return ["its certificate is not trusted; check etcd.ssl.ca.location and the host's name"]
    if isinstance(error, ssl.SSLError) and "ALERT" in str(error):
        return ["it refuses the broker's certificate; check etcd.ssl.certificate.location"]
    if isinstance(error, (*_HUNG_UP, ssl.SSLError)):
        scheme = "http" if endpoint.is_tls else "https"
        remedies = [
            "the port takes connections but does not serve the request; if etcd has "
            f"--listen-client-http-urls, give those URLs to --etcd, or else try {scheme}://"
        ]
        if endpoint.is_tls and isinstance(error, _HUNG_UP):  # A reset can overtake TLS's alert.
            remedies.append("if it has --client-cert-auth, check etcd.ssl.certificate.location")
        return remedies
    if isinstance(error, TimeoutError):
        return ["check that a majority of its members run, and that this machine reaches them"]
    return [_START]


def _remedies_in(message: str) -> list[str]:
    return [advice for words, advice in _REMEDIES_BY_PHRASE.items() if words in message]


def _one_line(error: Exception) -> str:
    """The text of a bad status line is whatever the peer sent."""
    return "its answer is not HTTP/1" if type(error) is http.client.BadStatusLine else str(error)
