"""A port that serves HTTP on the broker's event loop, with the security of its Kafka listeners."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterable, Mapping
from functools import partial
from typing import Any, cast

from aiohttp import web
from aiohttp.http import HttpProcessingError

from kbroker.config.broker import BrokerConfig
from kbroker.config.listeners import Address
from kbroker.errors import StartupError
from kbroker.extensions.http.authentication import HttpAuthenticator
from kbroker.extensions.http.connections import HttpAcceptor
from kbroker.hooks import CoreParts
from kbroker.network.binding import listen
from kbroker.network.server import SocketServer
from kbroker.security.exposure import warn_of_listener
from kbroker.security.listeners import ListenerSecurity
from kbroker.security.mechanisms import TokenValidator
from kbroker.security.sasl import MAX_TOKEN_BYTES
from kbroker.system.scheduler import Scheduler

logger = logging.getLogger(__name__)

MAX_BODY_BYTES = 4 * 1024 * 1024
_MAX_LINE_BYTES = 64 * 1024  # A cursor grows with the partitions.
_NEVER_S = 10**9


class _RateLimitedLogger(logging.LoggerAdapter[logging.Logger]):
    """aiohttp logs a traceback for each malformed request, as often as peers like."""

    def __init__(self, complain: Callable[[str], None]) -> None:
        super().__init__(logger)
        self._complain = complain

    def exception(self, msg: object, *arguments: Any, **options: Any) -> None:
        if isinstance(error := options.get("exc_info"), HttpProcessingError | OSError):
            self._complain(f"closing an HTTP connection: {type(error).__name__}")
        else:
            super().exception(msg, *arguments, **options)


def _rank(security: ListenerSecurity) -> tuple[bool, ...]:
    return security.authenticates, not security.takes_unsecured_tokens, security.listener.is_tls


def _token_validator(
    chosen: ListenerSecurity, listeners: Iterable[ListenerSecurity]
) -> TokenValidator | None:
    """Brokers often have a listener with passwords beside an equally secure one with tokens."""
    equals = (
        each
        for each in listeners
        if _rank(each) == _rank(chosen) and (each is chosen or not each.requires_certificate)
    )
    validators = (each.token_validator for each in equals if each.token_validator)
    return next(validators, None) if chosen.listener.uses_sasl else None


class HttpPort:
    def __init__(
        self,
        flag: str,
        address: Address,
        config: BrokerConfig,
        server: SocketServer,
        listeners: Mapping[str, ListenerSecurity],
    ) -> None:
        """Binds the port, which gets the security of the most secure Kafka listener."""
        try:
            self._sockets = listen(address)
        except StartupError as error:
            raise StartupError(str(error).replace("--listen", flag)) from None
        self._config, self._server = config, server
        self._security = max(listeners.values(), key=_rank)
        self._token_validator = _token_validator(self._security, listeners.values())
        self._running: asyncio.Task[None] | None = None
        self.max_body_bytes = min(MAX_BODY_BYTES, config.max_request_bytes)
        self.address = address._replace(port=self._sockets[0].getsockname()[1])
        shown = self.address._replace(host=self.address.host or "0.0.0.0")
        self.url = f"{'https' if self._security.certificates else 'http'}://{shown}"

    async def stop(self) -> None:
        if self._running and not self._running.done():
            if not self._running.cancelling():  # A second cancel would interrupt its clean-up.
                self._running.cancel()
            await asyncio.wait([self._running])
        self._close_sockets()

    def _new_authenticator(self, core: CoreParts) -> HttpAuthenticator:
        return HttpAuthenticator(
            self._security,
            self._token_validator,
            core.config,
            core.image,
            core.credentials,
            core.replicas.bus,
            core.scheduler,
            self._server.budget.complain,
        )

    def _start(self, name: str, scheduler: Scheduler, run: Coroutine[Any, Any, None]) -> None:
        self._running = scheduler.spawn(run)
        self._running.add_done_callback(lambda _: self._close_sockets())
        warn_of_listener(name, self.address.host, self._security, self._config)

    def _close_sockets(self) -> None:
        for each in self._sockets:
            each.close()

    async def _serve(
        self, runner: web.BaseRunner, protocol: type[web.RequestHandler] = web.RequestHandler
    ) -> None:
        """Accepts connections until it is cancelled."""
        config = self._config
        await runner.setup()
        assert runner.server
        new_protocol = partial(
            protocol,
            runner.server,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]  # aiohttp documents None.
            logger=cast(logging.Logger, _RateLimitedLogger(self._server.budget.complain)),
            auto_decompress=False,
            keepalive_timeout=config.idle_ms / 1000 if config.idle_ms > 0 else _NEVER_S,
            max_line_size=_MAX_LINE_BYTES,
            max_field_size=MAX_TOKEN_BYTES,
            max_headers=64,
        )
        acceptor = HttpAcceptor(new_protocol, config, self._server, self._security.certificates)
        try:
            async with asyncio.TaskGroup() as tasks:
                for each in self._sockets:
                    tasks.create_task(acceptor.run(each))
        finally:
            await runner.cleanup()


def new_runner(application: web.Application) -> web.AppRunner:
    return web.AppRunner(application, handler_cancellation=True, shutdown_timeout=0.1)
