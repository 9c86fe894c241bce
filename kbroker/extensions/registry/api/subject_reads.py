"""Reads of one subject: its versions, lookups by content or metadata, and compatibility checks."""

from aiohttp import web

from kbroker.extensions.registry import not_found, references, subjects
from kbroker.extensions.registry.api.call import Call
from kbroker.extensions.registry.api.replies import described, list_reply, text_reply
from kbroker.extensions.registry.changes.register import Registration, inherited
from kbroker.extensions.registry.data_contracts import properties_of
from kbroker.extensions.registry.fields import Json
from kbroker.extensions.registry.schema_work import UnparsedSchemaError
from kbroker.extensions.registry.versions import LATEST, SchemaContent, SchemaVersion
from kbroker.security.acls import Operation
from kbroker.system.steps import paced


async def list_versions(call: Call) -> web.Response:
    subject, deleted_only = call.subject(Operation.DESCRIBE), call.flag("deletedOnly")
    deleted = deleted_only or call.flag("deleted")
    if not call.state.has_subject(subject, deleted):
        raise not_found.no_subject(subject)
    if call.flag("deletedAsNegative"):
        versions = call.state.versions(subject, deleted=True)
        numbers = [-each.version if each.is_deleted else each.version for each in versions]
    else:
        versions = call.state.versions(subject, deleted)
        numbers = [each.version for each in versions if each.is_deleted or not deleted_only]
    return await list_reply(call.page(numbers))


async def get_version(call: Call) -> Json:
    return await described(call, _version(call, call.flag("deleted")))


async def get_version_text(call: Call) -> web.Response:
    return text_reply((await get_version(call))["schema"])


async def list_referrers(call: Call) -> web.Response:
    referrers = call.state.referrers(_version(call, deleted=True), call.flag("deleted"))
    seen = set(await paced(call.visible({each.subject for each in referrers})))
    ids = {(subjects.context_of(v.subject), v.id) for v in referrers if v.subject in seen}
    return await list_reply(schema_id for _, schema_id in call.page(sorted(ids)))


def _version(call: Call, deleted: bool) -> SchemaVersion:
    subject, number = call.subject(Operation.DESCRIBE), call.version()
    if version := call.state.version(subject, number, deleted):
        return version
    for each in call.searched(subject):
        if version := call.state.version(each, number, deleted):
            return version
    raise not_found.unless_no_subject(not_found.no_version(number), call.state, subject, deleted)


async def get_latest_with_metadata(call: Call) -> Json:
    subject, deleted = call.subject(Operation.DESCRIBE), call.flag("deleted")
    query = call.request.query
    wanted = dict(zip(query.getall("key", ()), query.getall("value", ()), strict=False)).items()
    for version in reversed(call.state.versions(subject, deleted)):
        metadata = version.content.metadata
        if metadata is not None and wanted <= properties_of(metadata).items():
            return await described(call, version)
    raise not_found.unless_no_subject(not_found.no_schema(), call.state, subject, deleted)


async def look_up(call: Call) -> Json:
    subject, deleted = call.subject(Operation.DESCRIBE), call.flag("deleted")
    content = SchemaContent.read(await call.body())
    normalize = call.flag("normalize")
    for each in call.searched(subject):
        require_references(call, content, each)
        among = call.state.versions(each, deleted)
        full = inherited(call.state, Registration(each, content), None)
        try:
            for wanted in (
                (content,) if full == content or not content.text.strip() else (content, full)
            ):
                if found := await call.work.find(wanted, each, normalize, among):
                    return await described(call, found)
        except UnparsedSchemaError:
            if each == subject:  # In another context, the references need not resolve.
                raise
    raise not_found.unless_no_subject(not_found.no_schema(), call.state, subject, deleted)


async def check_compatibility(call: Call) -> Json:
    subject, verbose = call.subject(Operation.DESCRIBE), call.flag("verbose")
    if "version" not in call.path:
        previous = call.state.versions(subject)
    elif version := call.state.version(subject, number := call.version(), deleted=False):
        previous = [version]
    elif number == LATEST:
        previous = []
    else:
        raise not_found.no_version(number)
    content, work = SchemaContent.read(await call.body()), call.work
    require_references(call, content, subject)
    try:
        stored = await work.stored_form(content, subject, call.flag("normalize"), is_new=True)
    except UnparsedSchemaError as error:
        if not verbose:
            raise
        messages = [str(error)]
    else:
        messages = await work.incompatibilities(stored, subject, previous)
    return {"is_compatible": not messages} | ({"messages": messages} if verbose else {})


def require_references(call: Call, content: SchemaContent, subject: str) -> None:
    """Error messages and resolved forms would show a referenced schema to the user."""
    for reference in content.references if call.access.is_checked else ():
        name = references.subject_of(reference, subject)
        if call.may_see(name):
            continue
        target = call.state.version(name, reference.version)
        sharing = call.state.subjects_of(target.id, subjects.context_of(name)) if target else ()
        if not any(map(call.may_see, sharing)):
            call.access.require(Operation.DESCRIBE, name)
