"""What requests add to the measures and to the audit."""

import re
from copy import copy
from functools import cache
from typing import Any

from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, ResponseHook
from kbroker.observe.event_bus import CHANGE, REFUSAL
from kbroker.protocol.apis import Api
from kbroker.protocol.errors import Error
from kbroker.protocol.schema import NO_UUID, fields_of
from kbroker.system.bulk import distinct_in_steps, filter_in_steps, free_in_steps
from kbroker.system.ids import id_text
from kbroker.system.steps import Steps

_TOLD_FIELDS_PER_CHANGE, _MAX_TOLD_CHARS = 100, 300
_SECRET = re.compile(r"password|secret|jaas|token|credential|\.key$", re.IGNORECASE)
_NAMES = {error.value: error.name for error in Error}


def observe(
    api: Api, handler: ApiHandler[Any, Any], request: Any, call: Call
) -> Steps[ResponseHook[Any]]:
    """Returns what is to be given the response, or None if the client has left before it."""
    measures, image = call.metrics, call.image
    is_audited = CHANGE in call.bus.wanted
    # A copy, since a guard takes out of the request what it denies.
    asked = (
        [copy(request)]
        if is_audited and handler.is_audited and handler.is_audited(request, call)
        else []
    )
    absent: list[str] = []
    if is_audited and handler.auto_created_topics:
        names = yield from distinct_in_steps(handler.auto_created_topics(request))
        absent = yield from filter_in_steps(lambda name: name not in image.topics, names)

    def tell(kind: str, **fields: object) -> None:
        call.authorizer.tell(kind, client=call.client_id[:_MAX_TOLD_CHARS], api=api.title, **fields)

    def note(response: Any) -> Steps[None]:
        codes: dict[int, int] = {}
        if response is not None:
            yield from _count_codes([response], codes)
        errors = codes.keys() - {Error.NONE}
        if measures and errors:
            measures.errors.update((api.title, code) for code in errors)
        if asked:
            # Only work that was done makes a line long.
            room = _TOLD_FIELDS_PER_CHANGE * (1 + codes.get(Error.NONE, 0))
            outcome = ",".join(sorted(_NAMES[code] for code in errors))
            summary = yield from _Summary(room).of(asked[0])
            reply = {"reply": (yield from _Summary(room).of(response))} if errors else {}
            tell(
                REFUSAL if errors and all(codes) else CHANGE,
                request=summary,
                outcome=outcome or ("unknown" if response is None else "done"),
                **reply,
            )
            yield from free_in_steps(asked)
        for name in absent:
            if name in image.topics:
                tell(CHANGE, request={"topics": [{"name": name}]}, outcome="done")
            yield None

    return note


def _count_codes(messages: list[Any], counts: dict[int, int]) -> Steps[None]:
    codes, parts = _layout(messages[0].__class__)
    for place, message in enumerate(messages):
        if place:
            yield None
        for name in codes:
            code = getattr(message, name)
            counts[code] = counts.get(code, 0) + 1
        for name in parts:
            if items := getattr(message, name):
                yield from _count_codes(items, counts)


@cache
def _layout(cls: type) -> tuple[list[str], list[str]]:
    """Its fields that are error codes, and its lists of what may hold some."""
    fields = fields_of(cls)
    return (
        [each.name for each in fields if each.name.endswith("error_code")],
        [f.name for f in fields if (item := f.type.item) and item.cls and any(_layout(item.cls))],
    )


class _Summary:
    """A message as JSON, of a bounded size and without secrets."""

    def __init__(self, fields: int) -> None:
        self._room = fields

    def of(self, value: Any) -> Steps[Any]:
        self._room -= 1
        if isinstance(value, list):
            items: list[object] = []
            # What was done comes first, so that what failed cannot hide it.
            for has_failed in (False, True):
                for item in value:
                    if self._room <= 0 and len(items) < len(value):
                        return [*items, f"and {len(value) - len(items)} more"]
                    if bool(getattr(item, "error_code", 0)) == has_failed:
                        items.append((yield from self.of(item)))
                    yield None
            return items
        if isinstance(value, str | float):  # JSON has no NaN.
            return str(value)[:_MAX_TOLD_CHARS]
        if value is None or isinstance(value, int):
            return value
        told: dict[str, object] = {}
        for field in fields_of(value.__class__):
            content = getattr(value, field.name)
            if field.type.format == "16s" and content != NO_UUID:
                told[field.name] = id_text(content)
            elif not isinstance(content, bytes) and field.name != "error_message":
                told[field.name] = yield from self.of(content)
        if "value" in told and _SECRET.search(getattr(value, "name", "")):
            told["value"] = "(hidden)"
        return told
