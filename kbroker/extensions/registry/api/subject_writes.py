"""Registers and deletes schemas."""

from typing import Any

from kbroker.extensions.registry.api.call import Call
from kbroker.extensions.registry.api.replies import no_schema_tags
from kbroker.extensions.registry.api.subject_reads import require_references
from kbroker.extensions.registry.changes.register import Registration, find_registered, reply_for
from kbroker.extensions.registry.fields import Json
from kbroker.extensions.registry.schema_work import check_size
from kbroker.extensions.registry.versions import SchemaContent
from kbroker.security.acls import Operation

_TAG_FIELDS = ("schemaTagsToAdd", "schemaTagsToRemove", "propagateSchemaTags")


async def register(call: Call) -> Json:
    subject, body = call.subject(Operation.WRITE), await call.body()
    if force := call.flag("force"):  # It skips the check that the config asks for.
        call.access.require(Operation.ALTER_CONFIGS, subject)
    if any(body.get(name) for name in _TAG_FIELDS):
        raise no_schema_tags()
    options = {"subject": subject, "normalize": call.flag("normalize"), "force": force}
    await call.store.catch_up_confirmed()
    request = Registration.read(body | options)
    check_size(request.content)
    require_references(call, request.content, subject)
    if found := await find_registered(call.work, request):
        reply = reply_for(found)
    else:
        reply = await call.store.submit(request.command())
        call.access.audit("register", subject, id=reply["id"], version=reply["version"])
    if format_name := call.text("format"):
        reply["schema"] = await call.work.formatted(SchemaContent.read(reply), subject, format_name)
    return reply


async def edit_tags(_call: Call) -> None:
    raise no_schema_tags()


async def delete_version(call: Call) -> Any:
    subject, permanent = call.subject(Operation.DELETE), call.flag("permanent")
    command = {"subject": subject, "version": call.version(), "permanent": permanent}
    version = await call.store.submit({"operation": "delete_version", **command})
    call.access.audit("delete_version", subject, version=version, permanent=permanent)
    return version


async def delete_subject(call: Call) -> Any:
    subject, permanent = call.subject(Operation.DELETE), call.flag("permanent")
    command = {"operation": "delete_subject", "subject": subject, "permanent": permanent}
    versions = await call.store.submit(command)
    call.access.audit("delete_subject", subject, permanent=permanent)
    return versions
