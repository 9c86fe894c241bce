"""Changes to the schema registry through every node. HTTP is not simulated, so this calls the
store."""

import asyncio
import json
from contextlib import suppress
from itertools import count

from kbroker.client import topics
from kbroker.extensions.registry.errors import RegistryError
from kbroker.extensions.registry.settings import SCHEMAS_TOPIC
from tests.simulation.checks import require_none
from tests.simulation.client import NotYetError
from tests.simulation.schema_work import registry_of
from tests.simulation.workloads.workload import REPLICAS, Workload, together

_UNKNOWN = "unknown"  # The outcome of a command that failed with its node or with the store.
_GROWING = "growing"
_ANSWER_S = 45
_OFTEN_COMPACTED = {
    "cleanup.policy": "compact",
    "segment.ms": "4000",
    "min.cleanable.dirty.ratio": "0.01",
    "delete.retention.ms": "1000",
}


class Registry(Workload):
    """Every schema is new, and its `doc` names it."""

    name = "registry"

    async def setup(self):
        if self.rng.random() < 0.7:  # Otherwise the first change makes it, amid the faults.
            await topics.create(self.admin.cluster, SCHEMAS_TOPIC, 1, REPLICAS, _OFTEN_COMPACTED)
        self.numbers = count()
        self.registered = {}  # By schema name: its subject, and its id, an error code or _UNKNOWN.
        self.erased = {}  # By subject, once its deletion was tried: whether that was confirmed.
        self.faults = []

    async def run(self):
        jobs = self._grow, self._grow, self._race, self._race, self._erase, self._erase
        await together(*(self._repeat(job, self.client(str(n))) for n, job in enumerate(jobs)))

    async def check(self):
        for node_id in self.simulation.node_ids:
            await self.admin.retry(self._register_last, node_id)
        views = {n: await self.admin.retry(self._view, n) for n in self.simulation.node_ids}
        require_none(
            self.name, [*self.faults, *registry_faults(self.registered, self.erased, views)]
        )

    async def _repeat(self, job, client):
        while not self.simulation.is_stopping:
            await job(client.rng)
            await client.pause(1)

    async def _grow(self, rng):
        await self._register(rng.choice(self.simulation.node_ids), _GROWING)

    async def _race(self, rng):
        """Each of two schemas is incompatible with the other."""
        subject, nodes = f"race-{next(self.numbers)}", rng.sample(self.simulation.node_ids, 2)
        await together(*map(self._register, nodes, [subject] * 2, ["string", "boolean"]))

    async def _erase(self, rng):
        """Each step follows one that was confirmed, so no node has a reason to refuse it."""
        subject, nodes = f"brief-{next(self.numbers)}", self.simulation.node_ids
        if await self._register(rng.choice(nodes), subject) == _UNKNOWN:
            return
        await self._require_seen(rng.choice(nodes), subject)
        self.erased[subject] = False
        for permanent in False, True:
            command = {"operation": "delete_subject", "subject": subject, "permanent": permanent}
            if (outcome := await self._submit(rng.choice(nodes), command)) != [1]:
                if outcome != _UNKNOWN:
                    self.faults.append(f"{command} was answered with {outcome}")
                return
        self.erased[subject] = True

    async def _require_seen(self, node_id, subject):
        async def is_seen(store):
            await store.catch_up_confirmed()
            return store.state.has_subject(subject)

        with suppress(NotYetError):
            if not await self._on(node_id, is_seen):
                self.faults.append(f"node{node_id} does not see {subject}, which was confirmed")

    async def _register_last(self, node_id):
        if await self._register(node_id, _GROWING) == _UNKNOWN:
            raise NotYetError(f"node{node_id} registers nothing")

    async def _register(self, node_id, subject, field_type="int"):
        name = f"schema-{next(self.numbers)}"
        fields = [{"name": "f", "type": field_type}]
        schema = json.dumps({"type": "record", "name": "R", "doc": name, "fields": fields})
        command = {"operation": "register", "subject": subject, "schema": schema}
        outcome = await self._submit(node_id, command)
        self.registered[name] = subject, outcome
        return outcome

    async def _submit(self, node_id, command):
        try:
            outcome = await self._on(node_id, lambda store: store.submit(command))
        except RegistryError as error:
            outcome = error.code
        except NotYetError:
            outcome = _UNKNOWN
        shown = outcome["id"] if isinstance(outcome, dict) else outcome
        self.done(f"node{node_id}: {command['operation']} of {command['subject']} gives {shown}")
        return outcome

    async def _view(self, node_id):
        async def read(store):
            await store.catch_up()
            return sorted(
                (each.subject, each.version, each.id, json.loads(each.content.text)["doc"])
                for each in store.state.versions_within(None)
            )

        return await self._on(node_id, read)

    async def _on(self, node_id, use):
        """Runs in the node's process, so that it pauses and dies with it."""
        machine = self.simulation.machines[node_id]
        if not (node := machine.node):
            raise NotYetError(f"node{node_id} is down")

        async def in_process():
            try:
                return await use(registry_of(node).store())
            except RegistryError as error:
                return NotYetError(str(error)) if error.status == 500 else error

        task, loop = machine.process.spawn(in_process()), asyncio.get_running_loop()
        deadline_s = loop.time() + _ANSWER_S
        while not task.done() and machine.node is node and loop.time() < deadline_s:
            await asyncio.wait([task], timeout=1)
        if not task.done() or task.cancelled():
            raise NotYetError(f"node{node_id} does not answer")
        if isinstance(outcome := task.result(), Exception):
            raise outcome
        return outcome


def registry_faults(registered, erased, views):
    """A view lists each version that a node has: its subject, number, id and schema name."""
    (first, view), *others = views.items()
    for node, other in others:
        if other != view:
            yield f"nodes {first} and {node} differ in {sorted(set(view) ^ set(other))}"
    stored, names_by_id, counts = {}, {}, {}
    for subject, version, schema_id, name in view:
        counts[subject] = counts.get(subject, 0) + 1
        if version != counts[subject] or name in stored:
            yield f"{name} is version {version} of {subject}, which skips or repeats one"
        if subject != _GROWING and version > 1:
            yield f"{subject} has two schemas, of which only one may pass"
        if erased.get(subject):
            yield f"{subject} was deleted for good, but is there"
        stored[name] = schema_id
    for name, (subject, outcome) in registered.items():
        schema_id = stored.get(name)
        if isinstance(outcome, dict):
            if schema_id != outcome["id"] and not (schema_id is None and subject in erased):
                yield f"{name} was given the id {outcome['id']}, but has {schema_id}"
            schema_id = outcome["id"]
        elif outcome != _UNKNOWN and (
            name in stored or outcome != 409 or not (subject in counts and "race" in subject)
        ):
            yield f"{name} was wrongly refused with {outcome}"
        if schema_id is not None and names_by_id.setdefault(schema_id, name) != name:
            yield f"{name} and {names_by_id[schema_id]} share the id {schema_id}"
