"""The program of a schema worker: a child process that serves one call at a time."""

import pickle
import resource
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from kbroker.errors import KbrokerError
from kbroker.schemas.formats import class_of
from kbroker.schemas.schema import InvalidRecordError, InvalidSchemaError, SchemaSource

MAX_MEMORY_BYTES = 1024 * 1024 * 1024
MAX_REPLY_BYTES = 256 * 1024 * 1024
OUT_OF_MEMORY = 3  # An exit status.


def serve() -> None:
    """Ends when the parent closes the connection or dies."""
    is_unlimited = resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY
    if sys.platform == "linux" and is_unlimited:
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # The timer's signal ends the process, whatever it is doing and however busy the machine is.
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    # Unwinding ends a running protoc and removes its folder.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    try:
        with Connection(0) as parent, suppress(EOFError, ConnectionError):
            while True:
                parent.send_bytes(_reply_to(*parent.recv()))
    except MemoryError:
        sys.exit(OUT_OF_MEMORY)


def _reply_to(limit_s: float, function: Callable[..., object], args: tuple[Any, ...]) -> bytes:
    """A pickled pair of the result and the error."""
    for source in args:  # Imports do not count towards the limit.
        if isinstance(source, SchemaSource):
            with suppress(KbrokerError):  # The call itself explains a missing library.
                class_of(source.type)
    signal.setitimer(signal.ITIMER_PROF, limit_s)
    try:
        reply = pickle.dumps((function(*args), None))
    except MemoryError:
        raise
    except (InvalidSchemaError, InvalidRecordError, KbrokerError, RecursionError) as error:
        reply = pickle.dumps((None, error))
    except Exception:  # noqa: BLE001
        # As text, since the parent would import a library to unpickle that library's error.
        reply = pickle.dumps((None, RuntimeError(traceback.format_exc(-10))))
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    if len(reply) > MAX_REPLY_BYTES:
        raise MemoryError
    return reply
