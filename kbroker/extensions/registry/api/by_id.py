"""`/schemas/ids` and `/schemas/guids`. An id keeps its schema, so a hit is answered at once."""

from collections.abc import Iterable
from operator import attrgetter
from uuid import UUID

from aiohttp import web

from kbroker.extensions.registry import not_found, subjects
from kbroker.extensions.registry.access import ACCESS
from kbroker.extensions.registry.api.call import Call
from kbroker.extensions.registry.api.replies import described, encoded, list_reply, text_reply
from kbroker.extensions.registry.fields import Json, parsed_integer
from kbroker.extensions.registry.state import RegistryState
from kbroker.extensions.registry.versions import SchemaVersion
from kbroker.security.acls import Operation
from kbroker.system.steps import paced


def plain_hit(state: RegistryState, request: web.Request) -> bytes | None:
    """What `get_schema` would answer to the request that every consumer makes, at less cost."""
    context, subject = subjects.DEFAULT_CONTEXT, None
    if request.rel_url.raw_query_string:
        if len(query := request.query) != 1 or not (subject := query.get("subject")):
            return None
        subject = state.settings.aliased(subjects.qualified(subject))
        context = subjects.context_of(subject)
    schema_id = parsed_integer(request.match_info["id"])
    version = None if schema_id is None else next(state.holders(schema_id, context, subject), None)
    if not version or version.is_deleted:
        return None
    if (access := request[ACCESS]).is_checked and not access.may(
        Operation.DESCRIBE, version.subject
    ):
        return None
    if version.reply is None:
        version.reply = encoded(version.content.shown())
    return version.reply


async def get_schema(call: Call) -> Json:
    wants_max_id = call.flag("fetchMaxId")
    version = await _by_id(call, may_lag=not wants_max_id)
    fields = await described(call, version, version.content.shown())
    if wants_max_id:
        fields["maxId"] = call.state.highest_id(subjects.context_of(version.subject))
    return fields


async def get_schema_text(call: Call) -> web.Response:
    return text_reply((await described(call, await _by_id(call, may_lag=True)))["schema"])


async def list_subjects(call: Call) -> web.Response:
    names = dict.fromkeys(each.subject for each in await _versions_of_id(call))
    return await list_reply(call.page(list(names)))


async def list_versions(call: Call) -> web.Response:
    versions = call.page(await _versions_of_id(call))
    return await list_reply({"subject": each.subject, "version": each.version} for each in versions)


async def get_schema_by_guid(call: Call) -> Json:
    guid = _guid(call)
    if not (version := guid and await _preferred(call, call.state.holders(guid))):
        await call.store.catch_up_confirmed()
        if not (version := guid and await _permitted(call, list(call.state.holders(guid)))):
            raise not_found.no_schema(call.path["guid"])
    return await described(call, version, {"guid": version.guid, **version.content.shown()})


async def list_ids_of_guid(call: Call) -> list[Json]:
    guid = _guid(call)
    holders = list(call.state.holders(guid)) if guid else []
    seen = set(await paced(call.visible({each.subject for each in holders})))
    ids = {(subjects.context_of(each.subject), each.id) for each in holders if each.subject in seen}
    return [{"context": context, "id": schema_id} for context, schema_id in sorted(ids)]


def _guid(call: Call) -> UUID | None:
    try:
        return UUID(call.path["guid"])
    except ValueError:
        return None


async def _by_id(call: Call, may_lag: bool, is_named: bool = True) -> SchemaVersion:
    if (schema_id := parsed_integer(call.path["id"])) is None:
        raise web.HTTPNotFound
    if may_lag:
        subject, context, name = _hint(call)
        holders = call.state.holders(schema_id, context, subject if name else None)
        if version := await _preferred(call, holders):
            return version
    await call.store.catch_up_confirmed()
    subject, context, name = _hint(call)
    # A serializer names its topic's subject, which need not hold the schemas that it reads.
    for each in call.searched(subject) if name else ():
        if version := await _preferred(
            call, call.state.holders(schema_id, subjects.context_of(each), each)
        ):
            return version
    only = subject if name and context != subjects.DEFAULT_CONTEXT else None
    if version := await _permitted(call, list(call.state.holders(schema_id, context, only))):
        return version
    raise not_found.no_schema(schema_id if is_named else None)


def _hint(call: Call) -> tuple[str, str, str]:
    """The subject that the request names, with its context and its name in there."""
    subject = call.state.settings.aliased(subjects.qualified(call.text("subject"), call.context))
    return subject, *subjects.split(subject)


async def _preferred(call: Call, holders: Iterable[SchemaVersion]) -> SchemaVersion | None:
    """One that the user may see, and if possible not a deleted one."""
    ranked = sorted(holders, key=attrgetter("is_deleted"))
    position = await call.access.first_visible([each.subject for each in ranked])
    return None if position is None else ranked[position]


async def _permitted(call: Call, holders: list[SchemaVersion]) -> SchemaVersion | None:
    if (version := await _preferred(call, holders)) or not holders:
        return version
    raise call.access.denial_of_schema(holders[0].subject)


async def _versions_of_id(call: Call) -> list[SchemaVersion]:
    found, deleted = await _by_id(call, may_lag=False, is_named=False), call.flag("deleted")
    holders = call.state.holders(found.id, subjects.context_of(found.subject))
    versions = [each for each in holders if deleted or not each.is_deleted]
    seen = set(await paced(call.visible({each.subject for each in versions})))
    versions = [each for each in versions if each.subject in seen]
    return sorted(versions, key=lambda each: (each.subject, each.version))
