"""Confluent's errors for what the registry does not hold."""

from kbroker.extensions.registry.errors import RegistryError
from kbroker.extensions.registry.state import RegistryState


def no_subject(subject: str | None) -> RegistryError:
    return RegistryError(40401, f"Subject '{subject}' not found.")


def no_version(version: int) -> RegistryError:
    return RegistryError(40402, f"Version {version} not found.")


def no_schema(schema_id: object = None) -> RegistryError:
    name = "Schema" if schema_id is None else f"Schema {schema_id}"
    return RegistryError(40403, f"{name} not found")


def unless_no_subject(
    error: RegistryError, state: RegistryState, subject: str, deleted: bool
) -> RegistryError:
    return error if state.has_subject(subject, deleted) else no_subject(subject)
