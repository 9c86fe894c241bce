"""The schema registry's child processes, which the simulation cannot have."""

import asyncio

from kbroker.extensions.registry.extension import RegistryExtension
from kbroker.schemas.workers import run_inline


def run_schema_work_inline(node, rng):
    """A child process takes a while, in which anything may happen to the node."""

    async def run(function, *arguments):
        await asyncio.sleep(rng.choice([0, 0.002, 0.002, 0.05]))
        return await run_inline(function, *arguments)

    registry_of(node).runner.built = run


def registry_of(node):
    return next(each for each in node.extensions if isinstance(each, RegistryExtension))
