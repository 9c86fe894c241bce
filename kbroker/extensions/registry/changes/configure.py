"""Sets and deletes configs and modes."""

from collections.abc import Iterable
from itertools import chain

from kbroker.extensions.registry import not_found, records, subjects
from kbroker.extensions.registry.changes import guards
from kbroker.extensions.registry.changes.delete import erasure
from kbroker.extensions.registry.data_contracts import check_rule_set
from kbroker.extensions.registry.errors import RegistryError
from kbroker.extensions.registry.fields import Json, optional
from kbroker.extensions.registry.records import Key, KeyType, Record
from kbroker.extensions.registry.scoped_settings import LEVEL, Mode
from kbroker.extensions.registry.state import RegistryState
from kbroker.schemas.compatibility import CompatibilityLevel

MAX_CONFIG_BYTES = 100_000
_LEVEL_IN_UPDATE = "compatibility"


def set_config(state: RegistryState, scope: str | None, update: Json) -> tuple[list[Record], Json]:
    """A field that the update leaves out stays, and one that it sets to null is removed."""
    changes = {name: value for name, value in update.items() if name != LEVEL}
    if _LEVEL_IN_UPDATE in update:
        changes[LEVEL] = _level(optional(update, _LEVEL_IN_UPDATE, str))
    if (optional(update, "compatibilityPolicy", str) or "STRICT").upper() != "STRICT":
        raise RegistryError(42203, "This registry has no compatibility policy but STRICT")
    config = records.read_config(state.settings.configs.get(scope, {}) | changes)
    check_rule_set(config.get("defaultRuleSet"))
    check_rule_set(config.get("overrideRuleSet"))
    guards.check_writable(state, scope)
    _, value = record = records.subject_record(KeyType.CONFIG, scope, config)
    if len(value or b"") > MAX_CONFIG_BYTES:
        raise RegistryError(42205, f"A config may have at most {MAX_CONFIG_BYTES} bytes")
    return [record], {_LEVEL_IN_UPDATE if k == LEVEL else k: v for k, v in config.items()}


def _level(name: str | None) -> str | None:
    if name is not None and name.upper() not in CompatibilityLevel.__members__:
        raise RegistryError(
            42203,
            "Invalid compatibility level. Valid values are none, backward, forward, full, "
            "backward_transitive, forward_transitive, and full_transitive",
        )
    return name and name.upper()


def delete_config(state: RegistryState, scope: str | None) -> tuple[list[Record], Json]:
    if (config := state.settings.own_config(scope)) is None:
        raise not_found.no_subject(scope)
    guards.check_writable(state, scope)
    return state.tombstones(Key(KeyType.CONFIG, scope)), config


def set_mode(
    state: RegistryState, scope: str | None, name: str | None, force: bool
) -> tuple[Iterable[Record], Json]:
    if name is None:
        return state.tombstones(Key(KeyType.MODE, scope)), {}
    if (mode := Mode.__members__.get(name.upper())) in (None, Mode.FORWARD):
        raise RegistryError(
            42204, "Invalid mode. Valid values are READWRITE, READONLY, and IMPORT."
        )
    written: Iterable[Record] = ()
    if mode is Mode.IMPORT and not force and state.settings.mode_in_scope(scope) is not mode:
        versions = state.versions_within(scope)
        if not all(each.is_deleted for each in versions):
            raise RegistryError(42205, "Cannot import since found existing subjects")
        for version in versions:
            referrers = state.referrers(version, deleted=True)
            if not all(subjects.is_within(each.subject, scope) for each in referrers):
                raise guards.still_referenced(version)
        written = erasure(state, versions)
    record = records.subject_record(KeyType.MODE, scope, {"mode": mode})
    return chain(written, [record]), {"mode": name}


def delete_mode(
    state: RegistryState, scope: str | None, recursive: bool
) -> tuple[list[Record], Json]:
    if (mode := state.settings.own_mode(scope)) is None and not recursive:
        raise not_found.no_subject(scope)
    scopes = [scope]
    if recursive:
        others = (each for each in state.settings.modes if each and each != scope)
        scopes += sorted(each for each in others if subjects.is_within(each, scope or ""))
    written = [record for each in scopes for record in state.tombstones(Key(KeyType.MODE, each))]
    return written, {"mode": mode.value} if mode else {}
