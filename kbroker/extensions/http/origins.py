"""Rejects cross-origin and DNS-rebinding requests, by which a web page could reach the broker."""

import socket
from collections.abc import Callable
from functools import lru_cache
from ipaddress import ip_address

from aiohttp import web

from kbroker.config.broker import BrokerConfig
from kbroker.config.listeners import Address
from kbroker.extensions.http.errors import HttpError
from kbroker.extensions.http.settings import ALLOWED_HOSTS, http_address

_ALLOWED = web.RequestKey("allowed origin", str)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
}


class OriginPolicy:
    def __init__(self, config: BrokerConfig, *others: Address) -> None:
        addresses = (
            *others,
            http_address(config),
            *(a for each in config.listeners for a in (each.bind, each.advertised)),
        )
        names = "localhost", socket.gethostname(), *(each.host for each in addresses if each)
        self._hosts = {name.lower() for name in (*names, *config[ALLOWED_HOSTS])}

    def check(self, request: web.Request, allow_origin: Callable[[str], str] | None = None) -> bool:
        """Returns whether the request is cross-origin, which only a route with `allow_origin`
        accepts. That function returns Access-Control-Allow-Origin's value, or raises."""
        authority = request.headers.get("Host", "localhost").lower()
        host = (
            authority.partition("]")[0][1:] if authority[:1] == "[" else authority.partition(":")[0]
        )
        # Whoever owns a name can point it here, and its pages then count as ours.
        if host not in self._hosts and not _is_address(host):
            remedy = "add it to http.allowed.hosts, or in a container to KAFKA_HTTP_ALLOWED_HOSTS"
            raise HttpError(403, f"to be served as {host[:100]!r}, {remedy}")
        origin = request.headers.get("Origin")
        is_foreign = origin is not None and origin.lower().partition("://")[2] != authority
        is_from_elsewhere = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
        if is_foreign and allow_origin and origin is not None:
            request[_ALLOWED] = allow_origin(origin)
            return True
        if is_foreign or (is_from_elsewhere and request.path != "/"):  # A link may lead here.
            raise HttpError(403, "a page from another origin may not use this broker")
        return False


async def add_security_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
    if allowed := request.get(_ALLOWED):
        response.headers["Access-Control-Allow-Origin"] = allowed


@lru_cache(16)  # It takes longer than all other checks of a request.
def _is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True
