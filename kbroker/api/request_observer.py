"""Counts each response's errors for the metrics, and reports changes to the audit log."""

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

_FIELDS_PER_CHANGE, _MAX_CHARS = 100, 300
_SECRET = re.compile(r"password|secret|jaas|token|credential|\.key$", re.IGNORECASE)
_NAMES = {error.value: error.name for error in Error}


def observe(
    api: Api, handler: ApiHandler[Any, Any], request: Any, call: Call
) -> Steps[ResponseHook[Any]]:
    """Returns a hook for the response. The hook gets None if the client has left before it."""
    metrics, image = call.metrics, call.image
    is_audited = CHANGE in call.replicas.bus.wanted
    # A copy, since the ACL rule removes the denied items from the request.
    audited = (
        [copy(request)]
        if is_audited and handler.is_audited and handler.is_audited(request, call)
        else []
    )
    absent: list[str] = []
    if is_audited and handler.auto_created_topics:
        names = yield from distinct_in_steps(handler.auto_created_topics(request))
        absent = yield from filter_in_steps(lambda name: name not in image.topics, names)

    def tell(kind: str, **fields: object) -> None:
        call.authorizer.tell(kind, client=call.client_id[:_MAX_CHARS], api=api.title, **fields)

    def on_response(response: Any) -> Steps[None]:
        codes: dict[int, int] = {}
        if response is not None:
            yield from _count_codes([response], codes)
        errors = codes.keys() - {Error.NONE}
        if metrics and errors:
            metrics.errors.update((api.title, code) for code in errors)
        if audited:
            # Only items that succeeded can make an audit line long.
            max_fields = _FIELDS_PER_CHANGE * (1 + codes.get(Error.NONE, 0))
            outcome = ",".join(sorted(_NAMES[code] for code in errors))
            summary = yield from _Summary(max_fields).of(audited[0])
            reply = {"reply": (yield from _Summary(max_fields).of(response))} if errors else {}
            tell(
                REFUSAL if errors and all(codes) else CHANGE,
                request=summary,
                outcome=outcome or ("unknown" if response is None else "done"),
                **reply,
            )
            yield from free_in_steps(audited)
        for name in absent:
            if name in image.topics:
                tell(CHANGE, request={"topics": [{"name": name}]}, outcome="done")
            yield None

    return on_response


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
    """A message's error-code fields, and its lists whose items may hold error codes."""
    fields = fields_of(cls)
    return (
        [each.name for each in fields if each.name.endswith("error_code")],
        [f.name for f in fields if (item := f.type.item) and item.cls and any(_layout(item.cls))],
    )


class _Summary:
    """A message as JSON, of a bounded size and without secrets."""

    def __init__(self, fields: int) -> None:
        self._fields_left = fields

    def of(self, value: Any) -> Steps[Any]:
        self._fields_left -= 1
        if isinstance(value, list):
            items: list[object] = []
            # Successes come first, so that many failures cannot hide them.
            for has_failed in (False, True):
                for item in value:
                    if self._fields_left <= 0 and len(items) < len(value):
                        return [*items, f"and {len(value) - len(items)} more"]
                    if bool(getattr(item, "error_code", 0)) == has_failed:
                        items.append((yield from self.of(item)))
                    yield None
            return items
        if isinstance(value, str | float):  # JSON has no NaN.
            return str(value)[:_MAX_CHARS]
        if value is None or isinstance(value, int):
            return value
        summary: dict[str, object] = {}
        for field in fields_of(value.__class__):
            content = getattr(value, field.name)
            if field.type.format == "16s" and content != NO_UUID:
                summary[field.name] = id_text(content)
            elif not isinstance(content, bytes) and field.name != "error_message":
                summary[field.name] = yield from self.of(content)
        if "value" in summary and _SECRET.search(getattr(value, "name", "")):
            summary["value"] = "(hidden)"
        return summary
