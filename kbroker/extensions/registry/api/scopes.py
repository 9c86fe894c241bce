"""`/config` and `/mode`, of the registry, a context or a subject, and the deletion of a context."""

from typing import Any

from aiohttp import web

from kbroker.extensions.registry import subjects
from kbroker.extensions.registry.api.call import Call
from kbroker.extensions.registry.changes.guards import valid_scope
from kbroker.extensions.registry.errors import RegistryError
from kbroker.extensions.registry.fields import Json, optional
from kbroker.extensions.registry.scoped_settings import Mode
from kbroker.security.acls import Operation


async def get_config(call: Call) -> Json:
    scope, settings = _scope(call, Operation.DESCRIBE_CONFIGS), call.state.settings
    if call.flag("defaultToGlobal"):
        return settings.config_in_scope(scope)
    if (config := settings.own_config(scope)) is None:
        raise _not_configured(40408, scope, "compatibility")
    return config


async def get_mode(call: Call) -> Json:
    scope, settings = _scope(call, Operation.DESCRIBE_CONFIGS), call.state.settings
    in_force = settings.mode_in_scope(scope)
    if call.flag("defaultToGlobal") or in_force is Mode.READONLY_OVERRIDE:
        return {"mode": in_force}
    if (mode := settings.own_mode(scope)) is None:
        raise _not_configured(40409, scope, "mode")
    return {"mode": mode}


async def set_config(call: Call) -> Any:
    scope = _scope(call, Operation.ALTER_CONFIGS)
    return await _change(call, "set_config", scope and valid_scope(scope), config=await call.body())


async def set_mode(call: Call) -> Any:
    scope, mode = _scope(call, Operation.ALTER_CONFIGS), optional(await call.body(), "mode", str)
    scope = scope and valid_scope(scope)
    return await _change(call, "set_mode", scope, mode=mode, force=call.flag("force"))


async def delete_config(call: Call) -> Any:
    return await _change(call, "delete_config", _scope(call, Operation.ALTER_CONFIGS))


async def delete_mode(call: Call) -> Any:
    scope = _scope(call, Operation.ALTER_CONFIGS)
    return await _change(call, "delete_mode", scope, recursive=call.flag("recursive"))


async def delete_context(call: Call) -> web.Response:
    call.access.require_global(Operation.ALTER_CONFIGS)
    await _change(call, "delete_context", None, context=call.context)
    return web.Response(status=204)


async def _change(call: Call, operation: str, scope: str | None, **fields: object) -> Any:
    reply = await call.store.submit({"operation": operation, "subject": scope, **fields})
    call.access.audit(operation, scope, **fields)
    return reply


def _scope(call: Call, operation: Operation) -> str | None:
    """An alias is not followed, since its own config is what makes it one."""
    scope = subjects.qualified(call.path.get("subject", ""), call.context)
    if subjects.split(scope)[1]:
        call.access.require(operation, scope)
    else:  # A context's settings reach subjects on which the user may have no right.
        call.access.require_global(operation)
    return scope or None


def _not_configured(code: int, scope: str | None, setting: str) -> RegistryError:
    return RegistryError(
        code, f"Subject '{scope}' does not have subject-level {setting} configured"
    )
