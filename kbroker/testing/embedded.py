"""The embedded broker, with helpers for records, groups, time and faults."""

import json
import os
import shutil
import tempfile
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import partial
from typing import Any, Self, TypeVar

from kbroker.client.consumer import Message
from kbroker.config.setting import as_text
from kbroker.controller.topic_rules import DEFAULT, TopicSpec
from kbroker.errors import KbrokerError
from kbroker.protocol.records import Record
from kbroker.testing.clock import real_monotonic_s
from kbroker.testing.faults import Fault, api_key, error_code
from kbroker.testing.host import BrokerHost
from kbroker.testing.runners import ChildProcessRunner, ThreadRunner

T = TypeVar("T")
Headers = Mapping[str, object] | Iterable[tuple[str, object]]

TIMEOUT_S = 30
_POLL_S = 0.005


class EmbeddedBroker:
    """Use it as `with EmbeddedBroker() as broker:`, with blocking or async clients.

    Args:
        config: broker settings, over those of `--dev`.
        data_dir: keeps the data. Otherwise it is in a temporary folder that `stop` removes.
        port: on 127.0.0.1. The default is a free one.
        topics: to create at the start: names, or each name's number of partitions.
        subprocess: run in a process of its own, for a test that keeps the interpreter busy.

    Its methods block. In an async test, give those that wait to `asyncio.to_thread`.
    """

    def __init__(
        self,
        config: Mapping[str, object] | None = None,
        *,
        data_dir: str | os.PathLike[str] | None = None,
        port: int = 0,
        topics: Mapping[str, int] | Iterable[str] = (),
        subprocess: bool = False,
    ) -> None:
        listeners = f"PLAINTEXT://127.0.0.1:{port}"
        self._config = {"listeners": listeners, **(config or {})}
        if data_dir is not None:
            self._config["log.dirs"] = os.fspath(data_dir)
        self._specs = [TopicSpec(*each) for each in partition_counts(topics).items()]
        self._in_child = subprocess
        self._runner: ThreadRunner | ChildProcessRunner | None = None
        self._scratch: str | None = None
        self._teardown = ExitStack()
        self._process_id = os.getpid()

    # Starting and stopping

    @property
    def bootstrap_servers(self) -> str:
        """`127.0.0.1:PORT`."""
        self._started()
        return self._address

    @property
    def http_url(self) -> str:
        """`http://127.0.0.1:PORT` of the HTTP API, which is served from the first use of this."""
        return str(self._running().call("url_of", "http.listener"))

    @property
    def schema_registry_url(self) -> str:
        """`http://127.0.0.1:PORT` of the schema registry, served from the first use of this."""
        return str(self._running().call("url_of", "schema.registry.listener"))

    def start(self) -> None:
        """Returns when clients can be served. Raises `StartupError`."""
        if self._runner is not None:
            raise KbrokerError("the broker is running already; stop it first")
        self._process_id = os.getpid()
        with ExitStack() as teardown:
            settings = {k: v if v is None else as_text(v) for k, v in self._config.items()}
            if not settings.keys() & {"log.dirs", "log.dir"}:
                self._scratch = settings["log.dirs"] = tempfile.mkdtemp(prefix="kbroker-")
                teardown.callback(weakref.finalize(self, _remove, self._scratch, self._process_id))
            make_host = self._host_maker(settings, self._scratch is not None)
            runner = ChildProcessRunner(make_host) if self._in_child else ThreadRunner(make_host())
            teardown.callback(runner.close)
            self._address: str = runner.call("start")
            self._runner, self._teardown = runner, teardown.pop_all()

    def stop(self) -> None:
        """In a forked child it does nothing, because the broker is the parent's."""
        if self._process_id == os.getpid():
            self._runner = None
            self._teardown.close()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """Stops the broker for the block. It then returns on the same port, with its data."""
        self._running().call("stop", True)
        try:
            yield
        finally:
            self._running().call("start")

    def restart(self) -> None:
        """Stops and starts the broker, with the same port and data."""
        with self.stopped():
            pass

    def reset(self) -> None:
        """Restarts the broker on the same port, without records, groups, faults or moved time."""
        if self._running() and self._scratch is None:
            raise KbrokerError("reset() would delete your data_dir; leave that argument out")
        with self.stopped():
            shutil.rmtree(self._scratch or "")
            os.mkdir(self._scratch or "", 0o700)
            self._running().call("forget_time_and_faults")

    # Topics and records

    def create_topic(
        self, name: str, partitions: int = 1, config: Mapping[str, object] | None = None
    ) -> None:
        configs = {key: as_text(value) for key, value in (config or {}).items()}
        self._running().call("create_topic", name, partitions, configs)

    def produce(
        self,
        topic: str,
        *values: object,
        key: object = None,
        headers: Headers = (),
        partition: int | None = None,
        timestamp_ms: int | None = None,
    ) -> None:
        """Stores a record for each value. Bytes and None go as they are, a string as UTF-8, and
        anything else as JSON. A key finds its partition as in the Java client."""
        pairs = headers.items() if isinstance(headers, Mapping) else headers
        encoded = [(str(name).encode(), _as_bytes(content)) for name, content in pairs]
        shared = Record(_as_bytes(key), None, -1 if timestamp_ms is None else timestamp_ms, encoded)
        records = [(partition, shared._replace(value=_as_bytes(each))) for each in values]
        self._running().call("write", topic, records)

    def read(self, topic: str, count: int = 0, *, timeout: float = TIMEOUT_S) -> list[Message]:
        """All committed records, by partition and offset, once there are at least `count`."""

        def enough() -> list[Message] | str:
            found: list[Message] | None = self._running().call("read", topic)
            if found is None and not count:
                raise KbrokerError(f"there is no topic {topic!r}; check the name")
            if found is None or len(found) < count:
                return f"topic {topic!r} has {len(found or ())} records, not {count}"
            return found

        return wait_for(enough, timeout)

    # Groups

    def alter_group(self, name: str, config: Mapping[str, object]) -> None:
        """Changes a group's settings, also before it exists. None restores a setting's default."""
        values = {key: None if each is None else as_text(each) for key, each in config.items()}
        self._running().call("alter_group", name, values)

    def wait_for_assignment(
        self, group: str, members: int = 1, *, timeout: float = TIMEOUT_S
    ) -> dict[str, list[tuple[str, int]]]:
        """Waits until the group is stable with that many members, and holds a partition. Returns
        each member's topics and partitions, by member id."""

        def settled() -> dict[str, list[tuple[str, int]]] | str:
            state, shares = self._running().call("assignment", group)
            held = sum(len(partitions) for _, partitions in shares)
            if state == "Stable" and len(shares) == members and held:
                return dict(shares)
            return f"group {group!r} is {state}, with {len(shares)} members on {held} partitions"

        return wait_for(settled, timeout)

    def wait_for_zero_lag(
        self, group: str, topics: Iterable[str] = (), *, timeout: float = TIMEOUT_S
    ) -> None:
        """Waits until the group has committed past each record of `topics`, or of all it reads."""
        names = _listed(topics)

        def caught_up() -> str | None:
            behind = self._running().call("unread", group, names)
            if behind is None:
                return f"group {group!r} reads no partition"
            return f"group {group!r} lags in {', '.join(behind)}" if behind else None

        wait_for(caught_up, timeout)

    def force_rebalance(self, group: str) -> None:
        """Every member must join again. In a KIP-848 group, each loses its partitions first."""
        self._running().call("force_rebalance", group)

    # OAUTHBEARER

    def oauth_token(self, user: str, ttl_s: float = 3600) -> str:
        """A signed token, which expires by the broker's clock. The broker needs a SASL listener,
        and OAUTHBEARER in `sasl.enabled.mechanisms`."""
        return str(self._running().call("oauth_token", user, ttl_s))

    @property
    def oauth_token_url(self) -> str:
        """For `sasl.oauthbearer.token.endpoint.url`. The client's id is the user, whatever its
        secret."""
        return str(self._running().call("oauth_token_url"))

    # Time and faults

    def advance_clock(self, seconds: float | timedelta) -> None:
        """Moves the clock, and waits for the work that fell due, such as retention or expiry."""
        span_s = seconds.total_seconds() if isinstance(seconds, timedelta) else seconds
        if span_s < 0:
            raise ValueError("the clock only moves forward")
        self._running().call("advance_clock", round(span_s * 1000))

    def fail_next(
        self, api: str, error: str | int, times: int = 1, *, client_id: str | None = None
    ) -> None:
        """Answers the next requests with an error, and does not apply them. For example:
        `fail_next("Produce", "NOT_ENOUGH_REPLICAS")`."""
        self._add(Fault(api_key(api), times, client_id, error=error_code(error)))

    def delay_next(
        self, api: str, seconds: float, times: int = 1, *, client_id: str | None = None
    ) -> None:
        """Applies the next requests late, by the broker's clock, even if their client has left."""
        self._add(Fault(api_key(api), times, client_id, delay_ms=seconds * 1000))

    def drop_next_reply(self, api: str, times: int = 1, *, client_id: str | None = None) -> None:
        """Applies the next requests, and closes their connection in place of the reply."""
        self._add(Fault(api_key(api), times, client_id))

    @property
    def pending_faults(self) -> int:
        """How many requests have yet to meet a fault. At 0, every fault has been injected."""
        return int(self._running().call("pending_faults"))

    def _host_maker(self, settings: dict[str, Any], is_scratch: bool) -> Callable[[], BrokerHost]:
        return partial(BrokerHost, settings, self._specs, is_scratch)

    def _add(self, fault: Fault) -> None:
        if fault.times < 1:
            raise ValueError("times must be 1 or more")
        self._running().call("add_fault", fault)

    def _running(self) -> ThreadRunner | ChildProcessRunner:
        runner = self._started()
        if self._process_id != os.getpid():
            raise KbrokerError(
                "only the process that started the broker can control it; in a forked child, "
                "connect a client to bootstrap_servers"
            )
        return runner

    def _started(self) -> ThreadRunner | ChildProcessRunner:
        if self._runner is None:
            raise KbrokerError("the broker is not running; start it first")
        return self._runner


def _as_bytes(content: object) -> bytes | None:
    if content is None:
        return None
    if isinstance(content, bytes | bytearray | memoryview):
        return bytes(content)
    return (content if isinstance(content, str) else json.dumps(content)).encode()


def _remove(folder: str, owner_process_id: int) -> None:
    """It also runs when a process exits, which a forked child may do first."""
    if os.getpid() == owner_process_id:
        shutil.rmtree(folder, ignore_errors=True)


def partition_counts(topics: Mapping[str, int] | Iterable[str]) -> Mapping[str, int]:
    return topics if isinstance(topics, Mapping) else dict.fromkeys(_listed(topics), DEFAULT)


def _listed(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def wait_for(check: Callable[[], T | str], timeout_s: float) -> T:
    """Polls until `check` returns anything but a string, which describes what is still missing."""
    deadline = real_monotonic_s() + timeout_s
    while isinstance(outcome := check(), str):
        if real_monotonic_s() > deadline:
            raise TimeoutError(f"after {timeout_s} s, {outcome}")
        time.sleep(_POLL_S)
    return outcome
