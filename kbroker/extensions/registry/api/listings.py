"""What spans subjects: the lists of subjects, schemas and contexts, and the server's own facts."""

from functools import cache
from importlib.metadata import version

from aiohttp import web

from kbroker.extensions.registry import subjects
from kbroker.extensions.registry.api.call import Call
from kbroker.extensions.registry.api.replies import list_reply
from kbroker.extensions.registry.data_contracts import rules_of
from kbroker.extensions.registry.fields import Json
from kbroker.extensions.registry.versions import SchemaVersion
from kbroker.schemas.schema import SchemaType
from kbroker.system.steps import Steps, paced


async def get_root(_call: Call) -> Json:
    return {}


async def get_cluster_ids(call: Call) -> Json:
    clusters = {
        "kafka-cluster": call.store.cluster_id,
        "schema-registry-cluster": "schema-registry",
    }
    return {"scope": {"path": [], "clusters": clusters}}


async def get_server_version(_call: Call) -> Json:
    return {"version": _release(), "commitId": "unknown"}


async def list_types(_call: Call) -> list[str]:
    return [SchemaType.JSON, SchemaType.PROTOBUF, SchemaType.AVRO]


async def list_contexts(call: Call) -> web.Response:
    contexts = set(call.state.contexts)
    if call.access.is_checked:
        seen = await paced(call.visible(call.state.subjects()))
        held = {subjects.context_of(each) for each in seen}
        contexts = {each for each in contexts if each in held or call.may_see(subjects.join(each))}
    names = [subjects.DEFAULT_CONTEXT, *sorted(contexts)]
    prefix = call.text("contextPrefix")
    return await list_reply(call.page([each for each in names if each.startswith(prefix)]))


async def list_subjects(call: Call) -> web.Response:
    return await list_reply(call.page(await paced(_listed_subjects(call))))


def _listed_subjects(call: Call) -> Steps[list[str]]:
    has_context = call.request.rel_url.raw_path.lstrip("/").startswith("contexts/")
    prefix = call.text("subjectPrefix", "" if has_context else subjects.ALL_SUBJECTS)
    state, deleted, deleted_only = call.state, call.flag("deleted"), call.flag("deletedOnly")
    listed = []
    for subject in (yield from _matching(call, state.subjects(), prefix)):
        is_live = state.has_subject(subject)
        if not is_live if deleted_only else is_live or deleted:
            listed.append(subject)
        yield None
    return listed


async def list_schemas(call: Call) -> web.Response:
    aliases = await paced(_aliases(call)) if call.flag("aliases") else {}
    versions = call.page(await paced(_listed_versions(call, aliases)))
    return await list_reply(
        each.fields() | ({"aliases": aliases[each.subject]} if each.subject in aliases else {})
        for each in versions
    )


def _aliases(call: Call) -> Steps[dict[str, list[str]]]:
    """The aliases under the prefix, by the subject that they stand for."""
    settings = call.state.settings
    scopes = [scope for scope, config in settings.configs.items() if scope and "alias" in config]
    aliases: dict[str, list[str]] = {}
    for alias in (yield from _matching(call, scopes, call.text("subjectPrefix"))):
        if call.may_see(subject := settings.aliased(alias)):
            aliases.setdefault(subject, []).append(alias)
        yield None
    return aliases


def _listed_versions(call: Call, aliased: dict[str, list[str]]) -> Steps[list[SchemaVersion]]:
    state, rule_type = call.state, call.text("ruleType")
    deleted, latest_only = call.flag("deleted"), call.flag("latestOnly")
    names = yield from _matching(call, state.subjects(), call.text("subjectPrefix"))
    listed = []
    for subject in sorted(dict.fromkeys([*names, *aliased])):
        versions = state.versions(subject, deleted)
        for each in versions[-1:] if latest_only else versions:
            rules = rules_of(each.content.rule_set) if rule_type else ()
            if not rule_type or any(rule.get("type") == rule_type for rule in rules):
                listed.append(each)
            yield None
    return listed


def _matching(call: Call, names: list[str], prefix: str) -> Steps[list[str]]:
    """Sorted, and without those that the user may not see."""
    context, start = subjects.split(subjects.qualified(prefix, call.context))
    matching = []
    for subject in names:
        own_context, name = subjects.split(subject)
        is_match = context in (own_context, subjects.ANY_CONTEXT) and name.startswith(start)
        if is_match and call.may_see(subject):
            matching.append(subject)
        yield None
    matching.sort()
    yield None
    return matching


@cache
def _release() -> str:
    return version("kbroker")
