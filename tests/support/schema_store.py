"""The schema registry's store in an embedded broker or cluster, reached without HTTP."""

import asyncio
import json

from kbroker.extensions.registry.errors import RegistryError
from kbroker.extensions.registry.extension import RegistryExtension


def record_schema(name, field_type="int"):
    """Two schemas are compatible if their fields have the same type."""
    fields = [{"name": "f", "type": field_type}]
    return json.dumps({"type": "record", "name": "R", "doc": name, "fields": fields})


def registration(subject, name, field_type="int"):
    return {"operation": "register", "subject": subject, "schema": record_schema(name, field_type)}


def deletion(subject, permanent=False):
    return {"operation": "delete_subject", "subject": subject, "permanent": permanent}


class Stores:
    def __init__(self, broker):
        self._broker = broker

    def run(self, work):
        return self._broker._running()._loop.run(work)  # noqa: SLF001

    def node(self, node_id=1):
        return self._broker._running()._host._test_nodes[node_id - 1].node  # noqa: SLF001

    def of(self, node_id=1):
        """Call it on the broker's loop."""
        extensions = self.node(node_id).extensions
        return next(each for each in extensions if isinstance(each, RegistryExtension)).store()

    async def outcome(self, node_id, command):
        try:
            return await self.of(node_id).submit(command)
        except RegistryError as error:
            return error

    def submit(self, command, node=1):
        """Returns the reply or the error."""
        return self.run(self.outcome(node, command))

    def register(self, subject, name, node=1):
        reply = self.submit(registration(subject, name), node)
        assert isinstance(reply, dict), reply
        return reply["id"]

    def at_once(self, *submissions):
        """Each is a node id and a command."""

        async def gathered():
            return await asyncio.gather(*(self.outcome(*each) for each in submissions))

        return self.run(gathered())

    def versions(self, node=1):
        """Each version's id, by its subject and number. Soft-deleted ones are left out."""

        async def read():
            await self.of(node).catch_up()
            every = self.of(node).state.versions_within(None)
            return {(each.subject, each.version): each.id for each in every if not each.is_deleted}

        return self.run(read())
