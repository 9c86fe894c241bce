"""`kbroker schemas`: list, show, register, check and delete schemas."""

import asyncio
from argparse import Namespace as Options
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from uuid import UUID

from kbroker.cli import schema_options
from kbroker.cli.options import client_settings
from kbroker.cli.output import print_json, print_rows, report
from kbroker.cli.schema_files import read_schema, type_of
from kbroker.client.registry_connection import RegistryClientError
from kbroker.client.schema_registry import Reference, SchemaRegistryClient, in_context_of
from kbroker.errors import ConfigError, KbrokerError
from kbroker.schemas import operations
from kbroker.schemas.compatibility import CompatibilityLevel
from kbroker.schemas.framing import SchemaId
from kbroker.schemas.schema import InvalidSchemaError, SchemaSource, WorkersBusyError
from kbroker.system.printable import printable
from kbroker.views.record_encoder import missing

_INVALID_SCHEMA = 42201


def list_all(options: Options) -> None:
    client, rows = _client(options), []
    for subject in sorted(client.subjects(options.prefix, deleted=options.deleted)):
        if found := client.describe(subject, deleted=options.deleted):
            rows.append([subject, found["version"], found["id"], found.get("schemaType") or "AVRO"])
    print_rows(options, ["subject", "version", "id", "type"], rows)


def show(options: Options) -> None:
    client = _client(options)
    if options.id is None:
        found = client.describe(options.subject, options.version, deleted=options.deleted)
        absence = missing(options.subject, options.version)
    elif options.version is not None:
        raise ConfigError("--version needs a subject, and not --id")
    else:
        found = client.schema(_schema_id(options.id))
        absence = f"the schema registry has no schema {options.id}"
    if not found:
        raise KbrokerError(absence)
    if options.json:
        print_json({"schemaType": "AVRO", "references": []} | found)
        return
    for line in found["schema"].replace("\r\n", "\n").rstrip("\n").split("\n"):
        print("\t".join(map(printable, line.split("\t"))))


def register(options: Options) -> None:
    source = SchemaSource(type_of(options.file, options.type), read_schema(options.file))
    client, subject = _client(options), options.subject
    references = _references(options)
    schema_id, version = client.register(subject, source, references, normalize=options.normalize)
    outcome = {"subject": subject, "version": version, "id": schema_id}
    report(
        options, outcome, f"{options.file} is version {version} of {subject}, with id {schema_id}."
    )


def check(options: Options) -> int:
    path, subject = options.file, options.subject
    if subject is not None and (options.against or options.reference_file):
        raise ConfigError("--subject checks against the registry, so it takes no other files")
    if options.level and not options.against:
        raise ConfigError("--level needs --against; a subject has its own level")
    source = SchemaSource(type_of(path, options.type), read_schema(path))
    references, is_known = _references(options), False
    outcome: dict[str, Any] = {"file": path, "type": source.type, "valid": True}
    try:
        if subject is not None:
            is_known = _client(options).describe(subject) is not None
            outcome |= {"subject": subject, "subject_exists": is_known}
        source = source._replace(references=_reference_texts(options, references))
        if is_known:
            messages = _client(options).incompatibilities(subject, source, references)
            if messages:  # A registry calls an invalid schema incompatible too.
                with suppress(KbrokerError):  # Its verdict stands without the extra's libraries.
                    _run(operations.stored_forms, source, True)
        else:
            _run(operations.stored_forms, source, True)
            messages = _against_files(options, source)
    except (InvalidSchemaError, RegistryClientError) as error:
        if isinstance(error, RegistryClientError) and error.code != _INVALID_SCHEMA:
            raise
        outcome |= {"valid": False, "compatible": False, "messages": [str(error)]}
        report(options, outcome, f"{path} is not a valid {source.type} schema:", f"  {error}")
        return 1
    earlier = f"subject {subject}" if is_known else ", ".join(_compared_files(options))
    if messages:
        verdict = f"{path} is not compatible with {earlier}:"
    elif earlier:
        verdict = f"{path} is compatible with {earlier}."
    else:
        verdict = f"{path} is a valid {source.type} schema."
        if subject is not None:
            verdict += f" Subject {subject} does not exist yet, so there is nothing to compare."
    outcome |= {"compatible": not messages, "messages": messages}
    # The whole earlier schema would bury the causes.
    causes = (each for each in messages if not each.startswith("{oldSchema:"))
    report(options, outcome, verdict, *(f"  {each}" for each in causes))
    return 1 if messages else 0


def delete(options: Options) -> None:
    subject, is_permanent = options.subject, options.permanent
    versions = _client(options).delete(subject, options.version, permanent=is_permanent)
    what = f"version{'s' * (len(versions) != 1)} {', '.join(map(str, versions))} of {subject}"
    outcome = {"subject": subject, "deleted": versions, "permanent": is_permanent}
    report(options, outcome, f"Deleted {what}{' permanently' * is_permanent}.")


def _client(options: Options) -> SchemaRegistryClient:
    settings = client_settings(options)
    if not (url := schema_options.registry_url(options) or settings.get("schema.registry.url")):
        raise ConfigError(f"give --schema-registry URL, or set ${schema_options.VARIABLE}")
    return SchemaRegistryClient(url, settings)


def _schema_id(given: str) -> SchemaId:
    try:
        return int(given) if given.isdigit() and len(given) < 32 else UUID(given)
    except ValueError:
        raise ConfigError(f"--id takes a number or a GUID, not {given[:40]!r}") from None


def _references(options: Options) -> list[Reference]:
    """One without a version gets today's latest, so that it keeps its meaning."""
    references = []
    for name, given in options.reference:
        subject, _, version = given.rpartition("@")
        if subject and version.isascii() and version.isdigit() and len(version) < 10:
            references.append(Reference(name, subject, int(version)))
        elif latest := _client(options).describe(in_context_of(options.subject or "", given)):
            references.append(Reference(name, given, latest["version"]))
        else:
            raise KbrokerError(f"{missing(given, None)}; check --reference")
    return references


def _reference_texts(options: Options, references: list[Reference]) -> tuple[tuple[str, str], ...]:
    registered = _client(options).resolve(references, options.subject or "") if references else ()
    return (*registered, *((name, read_schema(path)) for name, path in options.reference_file))


def _level(options: Options) -> CompatibilityLevel:
    """By default every file that is named counts."""
    return CompatibilityLevel(options.level or "BACKWARD_TRANSITIVE")


def _compared_files(options: Options) -> list[str]:
    return list(options.against if _level(options).is_transitive else options.against[-1:])


def _against_files(options: Options, source: SchemaSource) -> list[str]:
    previous = []
    for version, path in enumerate(options.against, start=1):
        # An earlier version from `git show` has no ending, and is then of the same type.
        kind = type_of(path, options.type, source.type)
        earlier = SchemaSource(kind, read_schema(path), source.references)
        try:
            _run(operations.stored_forms, earlier, False)
        except InvalidSchemaError as error:
            raise KbrokerError(f"{path} is not a valid {kind} schema: {error}") from None
        previous.append((version, earlier))
    if not previous:
        return []
    return list(_run(operations.incompatibilities, _level(options), source, previous))


def _run(function: Callable[..., Any], *arguments: object) -> Any:
    async def call() -> Any:
        return await schema_options.runner()(function, *arguments)

    try:
        return asyncio.run(call())
    except WorkersBusyError as error:
        raise KbrokerError(str(error)) from None
