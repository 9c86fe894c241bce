"""Refusals that several changes share."""

import re

from kbroker.extensions.registry import subjects
from kbroker.extensions.registry.errors import RegistryError
from kbroker.extensions.registry.scoped_settings import Mode
from kbroker.extensions.registry.state import RegistryState
from kbroker.extensions.registry.versions import SchemaVersion

_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f]")


def valid_scope(scope: str) -> str:
    context, name = subjects.split(scope)
    is_reserved = context == subjects.ANY_CONTEXT or name in ("__GLOBAL", "__EMPTY")
    if is_reserved or _CONTROL_CHARACTER.search(scope):
        raise _invalid_subject(scope)
    return subjects.qualified(scope)


def valid_subject(subject: str) -> str:
    context, name = subjects.split(subject)
    if not name or context == subjects.GLOBAL_CONTEXT:
        raise _invalid_subject(subject)
    return valid_scope(subject)


def _invalid_subject(subject: str) -> RegistryError:
    return RegistryError(42208, f"The specified subject '{subject}' is not a valid.")


def check_writable(state: RegistryState, scope: str | None) -> None:
    if state.settings.mode_in_scope(scope) in (Mode.READONLY, Mode.READONLY_OVERRIDE):
        raise wrong_mode(scope, "is in read-only mode")


def wrong_mode(scope: str | None, fault: str) -> RegistryError:
    return RegistryError(42205, f"Subject {scope or 'null'} {fault}")


def still_referenced(version: SchemaVersion) -> RegistryError:
    key = f"{{magic=1,keytype=SCHEMA,subject={version.subject},version={version.version}}}"
    return RegistryError(42206, f"One or more references exist to the schema {key}.")
