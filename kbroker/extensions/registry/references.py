"""Collects all that a schema refers to, so that parsing it looks nothing up."""

from collections.abc import Callable

from kbroker.extensions.registry import subjects
from kbroker.extensions.registry.versions import Reference, SchemaContent, SchemaVersion
from kbroker.schemas.schema import InvalidSchemaError, SchemaSource, SchemaType

MAX_DEPTH = 100
MAX_REFERENCES = 1000
MAX_FOLLOWED = 10_000  # Many schemas may refer to the same ones.
MAX_TOTAL_CHARACTERS = 8 * 2**20

FindVersion = Callable[[str, int], SchemaVersion | None]


def subject_of(reference: Reference, referrer: str) -> str:
    """A reference that names no context is in that of the subject which holds it."""
    return subjects.qualified(reference.subject, subjects.context_of(referrer))


def target_of(reference: Reference, referrer: str, find: FindVersion) -> SchemaVersion:
    subject = subject_of(reference, referrer)
    if (target := find(subject, reference.version)) is None:
        raise InvalidSchemaError(
            f'No schema reference found for subject "{subject}" and version {reference.version}'
        )
    return target


def resolve(content: SchemaContent, subject: str, find: FindVersion) -> SchemaSource:
    """Raises `InvalidSchemaError`. Of two references with one name, the first counts."""
    if content.type not in SchemaType.__members__:
        raise InvalidSchemaError(f"Invalid schema type {content.type}")
    texts: dict[str, str] = {}
    names: set[str] = set()
    followed = characters = 0

    def follow(holder: SchemaContent, referrer: str, path: tuple[tuple[str, int], ...]) -> None:
        nonlocal followed, characters
        if len(path) > MAX_DEPTH:
            raise InvalidSchemaError(f"The references are over {MAX_DEPTH} deep")
        for reference in holder.references:
            target = target_of(reference, referrer, find)
            if (place := (target.subject, target.version)) in path:
                raise InvalidSchemaError(f'The reference "{reference.name}" leads back to itself')
            if (followed := followed + 1) > MAX_FOLLOWED:
                raise InvalidSchemaError(f"The schemas hold over {MAX_FOLLOWED} references in all")
            if reference.name in names:
                continue
            names.add(reference.name)
            if len(names) > MAX_REFERENCES:
                raise InvalidSchemaError(f"The schema refers to over {MAX_REFERENCES} others")
            if (characters := characters + len(target.content.text)) > MAX_TOTAL_CHARACTERS:
                raise InvalidSchemaError(
                    f"The referenced schemas have over {MAX_TOTAL_CHARACTERS} characters in all"
                )
            follow(target.content, target.subject, (*path, place))
            texts[reference.name] = target.content.text

    follow(content, subject, ())
    return SchemaSource(SchemaType(content.type), content.text, tuple(texts.items()))
