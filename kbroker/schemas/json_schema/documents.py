"""Finds what a `$ref` names among a schema, its references and the drafts' own meta-schemas.

The registry here has no way to retrieve a document, so nothing is fetched or read from a path.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple
from urllib.parse import unquote, urldefrag, urljoin

from jsonschema_specifications import REGISTRY as META_SCHEMAS
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable

# Relative names need some absolute base, so that "./a.json" and "a.json" are the same.
_BASE_URI = "https://schema.invalid/"
_DRAFT_URI = re.compile(r"https?://json-schema\.org/(.*?)/?schema#?")
_DATA_KEYWORDS = {"const", "default", "enum", "examples"}
_MAP_KEYWORDS = {
    "$defs",
    "definitions",
    "dependencies",
    "dependentSchemas",
    "patternProperties",
    "properties",
}


class Draft(IntEnum):
    DRAFT_4 = 4
    DRAFT_6 = 6
    DRAFT_7 = 7
    # Draft 7, with the keywords of later drafts, which pydantic writes without naming a draft.
    UNDECLARED = 8
    DRAFT_2019_09 = 2019
    DRAFT_2020_12 = 2020


_DRAFTS = {
    "": Draft.DRAFT_4,
    "draft-04": Draft.DRAFT_4,
    "draft-06": Draft.DRAFT_6,
    "draft-07": Draft.DRAFT_7,
    "draft/2019-09": Draft.DRAFT_2019_09,
    "draft/2020-12": Draft.DRAFT_2020_12,
}


@dataclass(eq=False)
class Document:
    """A whole schema text, or a part of one that has an `$id` of its own."""

    uri: str
    draft: Draft
    contents: Any
    anchors: dict[str, Any] = field(default_factory=dict)
    # The empty name stands for `$recursiveAnchor`.
    dynamic_anchors: dict[str, Any] = field(default_factory=dict)


class Target(NamedTuple):
    contents: Any
    document: Document


class Documents:
    def __init__(self, root: Any, references: Iterable[tuple[str, Any]]) -> None:
        self._by_uri: dict[str, Document] = {}
        self._by_subschema: dict[int, Document] = {}
        self.root = self._add(_BASE_URI, root, Draft.UNDECLARED)
        self._by_name = {
            name: self._add(urljoin(self.root.uri, name), contents, self.root.draft)
            for name, contents in references
        }

    def document_of(self, subschema: Any, enclosing: Document) -> Document:
        return self._by_subschema.get(id(subschema), enclosing)

    def resolve(self, reference: str, origin: Document) -> Target | None:
        name, _, fragment = reference.partition("#")
        document = self._find(name, origin) if name else origin
        if document is None:
            return None
        if fragment and not fragment.startswith("/"):
            contents = document.anchors.get(unquote(fragment))
        else:
            contents = _follow(document, fragment)
            if contents is None and fragment.startswith("/$defs/"):
                # Confluent finds these under `definitions` too.
                contents = _follow(document, fragment.replace("$defs", "definitions", 1))
        return None if contents is None else Target(contents, self.document_of(contents, document))

    def _find(self, name: str, origin: Document) -> Document | None:
        uri = urljoin(origin.uri, name)
        if document := self._by_uri.get(uri) or self._by_name.get(name):
            return document
        for scheme in ("http:", "https:"):
            if meta_schema := META_SCHEMAS.get(re.sub("^https?:", scheme, uri)):
                return self._add(uri, meta_schema.contents, origin.draft)
        return None

    def _add(self, uri: str, contents: Any, draft: Draft) -> Document:
        document = self._open(uri, contents, draft)
        self._by_uri.setdefault(uri, document)
        self._index(contents, document)
        return document

    def _open(self, base_uri: str, contents: Any, draft: Draft) -> Document:
        if isinstance(contents, dict):
            if declared := _DRAFT_URI.fullmatch(str(contents.get("$schema"))):
                draft = _DRAFTS.get(declared[1], draft)
            base_uri = urldefrag(urljoin(base_uri, _id_of(contents, draft))).url
        document = Document(base_uri, draft, contents)
        self._by_uri.setdefault(base_uri, document)
        return document

    def _index(self, value: Any, document: Document) -> None:
        if isinstance(value, list):
            for item in value:
                self._index(item, document)
        if not isinstance(value, dict):
            return
        uri, _, anchor = _id_of(value, document.draft).partition("#")
        is_ignored = "$ref" in value and document.draft < Draft.DRAFT_2019_09
        if uri and value is not document.contents and not is_ignored:
            document = self._open(document.uri, value, document.draft)
        self._by_subschema[id(value)] = document
        for name in (anchor, value.get("$anchor"), value.get("$dynamicAnchor")):
            if name and isinstance(name, str):
                document.anchors.setdefault(name, value)
        if isinstance(name := value.get("$dynamicAnchor"), str):
            document.dynamic_anchors[name] = value
        if value.get("$recursiveAnchor") is True and value is document.contents:
            document.dynamic_anchors[""] = value
        for keyword, member in value.items():
            if keyword in _MAP_KEYWORDS and isinstance(member, dict):
                self._index(list(member.values()), document)
            elif keyword not in _DATA_KEYWORDS:
                self._index(member, document)


def _id_of(schema: dict[str, Any], draft: Draft) -> str:
    value = schema.get("id" if draft is Draft.DRAFT_4 else "$id")
    return value if isinstance(value, str) else ""


def _follow(document: Document, pointer: str) -> Any:
    resolver = Registry().resolver_with_root(Resource.opaque(document.contents))
    try:
        return resolver.lookup("#" + pointer).contents
    except (Unresolvable, TypeError, ValueError):
        return None
