"""A URL of the identity provider, or a file, read within bounds and without blocking the loop."""

import asyncio
import re
from collections.abc import Mapping
from urllib.parse import unquote, urlsplit

import aiohttp

from kbroker.config.security import ListenerSettings
from kbroker.config.setting import quote
from kbroker.security.certificates import Certificates

MAX_DOCUMENT_BYTES = 256 * 1024
_ERROR_CODE = re.compile(rb'"error"\s*:\s*"([a-z_]{1,40})"')


class EndpointError(Exception):
    """Its message holds no part of the request, and of the response only an error code."""


class Endpoint:
    def __init__(self, url: str, settings: ListenerSettings, tls: Mapping[str, str]) -> None:
        """Raises `ConfigError`."""
        parts = urlsplit(url)
        self.name = parts._replace(query="").geturl()
        self.path = unquote(parts.path) if parts.scheme == "file" else None
        self._url = url
        self._connect_s = settings.login_connect_ms / 1000
        self._total_s = self._connect_s + settings.login_read_ms / 1000
        self._certificates = (
            Certificates(ListenerSettings(tls), is_server=False)
            if parts.scheme == "https"
            else None
        )

    async def fetch(self, form: Mapping[str, str] | None = None, authorization: str = "") -> bytes:
        """With a form, the request is a POST. Raises `EndpointError`."""
        try:
            async with asyncio.timeout(self._total_s):
                if self.path:
                    return await asyncio.to_thread(self.read_file)
                return await self._request(form, authorization)
        except TimeoutError:
            raise EndpointError("it did not answer in time") from None
        except aiohttp.ClientConnectorError as error:
            raise EndpointError(quote(str(error))) from None
        except EndpointError:
            raise
        except Exception as error:  # noqa: BLE001 - no answer of the provider may stop the broker.
            raise EndpointError(f"the request failed with {type(error).__name__}") from None

    def read_file(self) -> bytes:
        assert self.path
        try:
            with open(self.path, "rb") as file:
                return _bounded(file.read(MAX_DOCUMENT_BYTES + 1))
        except (OSError, ValueError) as error:
            raise EndpointError(getattr(error, "strerror", None) or str(error)) from None

    async def _request(self, form: Mapping[str, str] | None, authorization: str) -> bytes:
        headers = {"Accept": "application/json", "Accept-Encoding": "identity"}
        timeout = aiohttp.ClientTimeout(connect=self._connect_s)
        async with (
            aiohttp.ClientSession(timeout=timeout, auto_decompress=False) as session,
            session.request(
                "POST" if form else "GET",
                self._url,
                data=form,
                headers=headers | ({"Authorization": authorization} if authorization else {}),
                ssl=self._certificates.context() if self._certificates else True,
                allow_redirects=False,  # One could lead away from TLS.
            ) as response,
        ):
            body = b""
            async for chunk in response.content.iter_any():
                body = _bounded(body + chunk)
        if response.status != 200:
            code = f" ({match[1].decode()})" if (match := _ERROR_CODE.search(body)) else ""
            raise EndpointError(f"it answered with HTTP status {response.status}{code}")
        return body


def _bounded(document: bytes) -> bytes:
    if len(document) > MAX_DOCUMENT_BYTES:
        raise EndpointError(f"it has over {MAX_DOCUMENT_BYTES} bytes")
    return document
