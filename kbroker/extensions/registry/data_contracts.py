"""A schema's metadata and rule set. Clients run the rules, and the registry only keeps them.

Both are held as JSON in Confluent's order and without empty fields, so equal ones compare equal.
"""

import re
from collections.abc import Iterator

from kbroker.extensions.registry.errors import RegistryError
from kbroker.extensions.registry.fields import (
    Json,
    checked,
    choice,
    optional,
    string_map,
    string_set,
    without_empty,
)

VERSION_PROPERTY = "confluent:version"
_MIGRATION_MODES = ("UPGRADE", "DOWNGRADE", "UPDOWN")
_DOMAIN_MODES = ("WRITE", "READ", "WRITEREAD")
_RULE_LISTS = {
    "migrationRules": _MIGRATION_MODES,
    "domainRules": _DOMAIN_MODES,
    "encodingRules": _DOMAIN_MODES,
}
_RULE_NAME = re.compile(r"[^\W\d][\w-]{0,63}")


def read_metadata(fields: Json, name: str = "metadata") -> Json | None:
    if (metadata := optional(fields, name, dict)) is None:
        return None
    tags = optional(metadata, "tags", dict) or {}
    return without_empty(
        {
            "tags": {path: string_set(tags, path) for path in sorted(tags)} or None,
            "properties": string_map(metadata, "properties") or None,
            "sensitive": string_set(metadata, "sensitive"),
        }
    )


def read_rule_set(fields: Json, name: str = "ruleSet") -> Json | None:
    if (rule_set := optional(fields, name, dict)) is None:
        return None
    lists = {
        kind: [_rule(checked(each, dict, f"{kind}[]")) for each in rules]
        for kind in _RULE_LISTS
        if (rules := optional(rule_set, kind, list))
    }
    enable_at = choice(rule_set, "enableAt", ("ALL", "CLIENT", "GATEWAY", "SERVER", "NONE"))
    return without_empty({**lists, "enableAt": enable_at})


def _rule(rule: Json) -> Json:
    return without_empty(
        {
            "name": optional(rule, "name", str),
            "doc": optional(rule, "doc", str),
            "kind": choice(rule, "kind", ("TRANSFORM", "CONDITION")) or "TRANSFORM",
            "mode": choice(rule, "mode", _MIGRATION_MODES + _DOMAIN_MODES) or "WRITEREAD",
            "type": optional(rule, "type", str),
            "tags": string_set(rule, "tags"),
            "params": string_map(rule, "params") or None,
            "expr": optional(rule, "expr", str),
            "onSuccess": optional(rule, "onSuccess", str),
            "onFailure": optional(rule, "onFailure", str),
            "disabled": bool(optional(rule, "disabled", bool)),
        }
    )


def rules_of(rule_set: Json | None) -> list[Json]:
    return [rule for kind in _RULE_LISTS for rule in (rule_set or {}).get(kind, ())]


def check_rule_set(rule_set: Json | None) -> None:
    names = set()
    for kind, modes in _RULE_LISTS.items():
        for rule in (rule_set or {}).get(kind, ()):
            name = rule.get("name")
            actions = rule.get("onSuccess", "") + rule.get("onFailure", "")
            if name is None:
                fault = "Missing rule name"
            elif name in names:
                fault = f"Found rule with duplicate name '{name}'"
            elif not _RULE_NAME.fullmatch(name):
                fault = f"Illegal character in rule name, or over 64 of them: {name}"
            elif "type" not in rule:
                fault = "Missing rule type"
            elif "," in actions and rule["mode"] not in ("WRITEREAD", "UPDOWN"):
                fault = "Multiple actions only valid with WRITEREAD and UPDOWN"
            elif rule["mode"] not in modes:
                fault = f"{kind.removesuffix('Rules').title()} rules can only be {', '.join(modes)}"
            else:
                names.add(name)
                continue
            raise RegistryError(42210, fault)


def merged_metadata(*layers: Json | None) -> Json | None:
    """A later layer's tags and properties replace those of the same name."""
    if not (present := [layer for layer in layers if layer is not None]):
        return None
    merged = {
        "tags": {k: v for each in present for k, v in each.get("tags", {}).items()},
        "properties": {k: v for each in present for k, v in each.get("properties", {}).items()},
        "sensitive": [name for each in present for name in each.get("sensitive", ())],
    }
    return read_metadata({"metadata": merged})


def merged_rule_sets(*layers: Json | None) -> Json | None:
    """A later layer's rules come last, and replace those of the same name."""
    if not (present := [layer for layer in layers if layer is not None]):
        return None
    merged: Json = {kind: [] for kind in _RULE_LISTS}
    for layer in present:
        for kind in _RULE_LISTS:
            added = layer.get(kind, [])
            names = {rule.get("name") for rule in added}
            merged[kind] = [rule for rule in merged[kind] if rule.get("name") not in names] + added
        merged["enableAt"] = layer.get("enableAt", merged.get("enableAt"))
    return without_empty(merged)


def properties_of(metadata: Json | None) -> dict[str, str]:
    properties: dict[str, str] = (metadata or {}).get("properties", {})
    return properties


def with_version(metadata: Json | None, version: int) -> Json | None:
    return merged_metadata(metadata, {"properties": {VERSION_PROPERTY: str(version)}})


def hashed_parts(value: object) -> Iterator[str]:
    """What a GUID covers of a metadata's or a rule set's fields: the values, and users' keys."""
    if isinstance(value, dict):
        for name, field in value.items():
            if isinstance(field, dict):
                for key, entry in field.items():
                    yield key
                    yield from hashed_parts(entry)
            elif name == "disabled":
                yield "\x01" * field
            else:
                yield from hashed_parts(field)
    elif isinstance(value, list):
        for entry in value:
            yield from hashed_parts(entry)
    else:
        yield str(value)
