"""Decides what a change writes. Only the leader decides, one change at a time, when caught up."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from kbroker.extensions.registry.changes import configure, delete
from kbroker.extensions.registry.changes.register import Registration, register
from kbroker.extensions.registry.errors import RegistryError
from kbroker.extensions.registry.records import Record
from kbroker.extensions.registry.schema_work import SchemaWork
from kbroker.extensions.registry.state import RegistryState
from kbroker.schemas.workers import SchemaRunner
from kbroker.system.bulk import COSTLY_ITEMS, list_in_steps
from kbroker.system.steps import paced

# A JSON object with an "operation" and a "subject", which is null for the whole registry. That of
# "register" also has the fields of the request's body, such as "schema".
Command = dict[str, Any]


class Decision(NamedTuple):
    records: list[Record]  # The registry is sound after any prefix of them.
    reply: Any  # JSON.


async def decide(state: RegistryState, command: Command, run: SchemaRunner) -> Decision:
    """Changes nothing. Raises `RegistryError` if the change is refused."""
    subject = command.get("subject")
    permanent, force = bool(command.get("permanent")), bool(command.get("force"))
    match command:
        case {"operation": "register", "subject": str()}:
            request = Registration.read(command)
            return Decision(*await register(SchemaWork(state, run), request))
        case {"operation": "delete_version", "subject": str(name), "version": int(version)}:
            return Decision(*delete.delete_version(state, name, version, permanent))
        case {"operation": "delete_subject", "subject": str(name)}:
            return await _paced(*delete.delete_subject(state, name, permanent))
        case {"operation": "delete_context", "context": str(context)}:
            return Decision(*delete.delete_context(state, context))
        case {"operation": "set_config", "config": dict(update)}:
            return Decision(*configure.set_config(state, subject, update))
        case {"operation": "delete_config"}:
            return Decision(*configure.delete_config(state, subject))
        case {"operation": "set_mode", "mode": str() | None as mode}:
            return await _paced(*configure.set_mode(state, subject, mode, force))
        case {"operation": "delete_mode"}:
            return Decision(*configure.delete_mode(state, subject, bool(command.get("recursive"))))
    raise RegistryError(50003, f"The leader does not know the change {command.get('operation')!r}")


async def _paced(records: Iterable[Record], reply: Any) -> Decision:
    """For a change that may erase thousands of versions."""
    return Decision(await paced(list_in_steps(records, COSTLY_ITEMS)), reply)
