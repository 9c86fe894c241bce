"""Backups beside writes, commits and compaction. Restored, each keeps docs/backup.md's promises."""

import asyncio
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from kbroker.client import configs, groups
from kbroker.config.description import ConfigSource
from kbroker.protocol.resources import ResourceType
from kbroker.transfer import copies
from tests.history.checker import transactions_of
from tests.history.events import COMMITTED, ISOLATIONS
from tests.simulation.checks import (
    as_backed_up,
    compaction_faults,
    of_partition,
    require_none,
    restored_offset_faults,
)
from tests.simulation.client import NotYetError
from tests.simulation.cluster import HostedClient
from tests.simulation.workloads.compaction import Compaction
from tests.simulation.workloads.producers import Draft, Producer
from tests.simulation.workloads.restored import RestoreMachine, no_progress
from tests.simulation.workloads.workload import read_log, together

_PATIENCE_S = 45
_GROUP = "backed-up"


class _SlowClient(HostedClient):
    """Faults and the cleaner get their chance between the steps of a backup."""

    async def ask_leaders(self, partitions, request_for):
        await asyncio.sleep(asyncio.get_running_loop().rng("slow backup").random())
        return await super().ask_leaders(partitions, request_for)


class _Taken(NamedTuple):
    content: bytes
    ends: dict
    # What had been asked for when the backup was over.
    commits: set
    offsets: dict


class Backup(Compaction):
    name = "backup"

    async def setup(self):
        await super().setup()
        (self.compacted,), (self.ledger,) = self.keys, await self.create("ledger", 1)
        self.topics = [self.compacted[0], self.ledger[0]]
        self.copier, self.backups, self.offsets = self.client("copier"), [], []
        servers = ",".join(str(each.endpoint.advertised) for each in self.simulation.nodes.values())
        process = asyncio.get_running_loop().new_process(self.copier.name)
        self.copier.cluster = _SlowClient(servers, process)

    async def run(self):
        await together(
            self.keep_writing("producer", self.keys, gives_up=False),
            self.keep_transacting("transactional", [self.compacted, self.ledger]),
            self._keep_committing(),
            self._keep_backing_up(),
        )

    async def check(self):
        ends = await self.write_last([self.compacted, self.ledger], Draft(b"last"))
        await self._check_logs(self.name, self.admin, ends, partial(of_partition, self.histories))
        # A restore is costly, so one or two of the backups stand for all.
        for number in self.rng.sample(range(len(self.backups)), min(2, len(self.backups))):
            await self._check_restored(f"restored{number}", self.backups[number], False)
        last = await self.copier.retry(self._back_up)
        assert all(last.ends[key] >= ends[key] for key in ends), f"{last.ends} is before {ends}"
        if len(self.backups) < 2 or self.rng.random() < 0.3:
            await self._check_restored("restored", last, True)

    async def _keep_committing(self):
        producer = Producer(self, "consumer")
        client = producer.client
        while not self.simulation.is_stopping:
            self.offsets.append(offset := await producer.write(self.ledger, [Draft()]) + 1)
            await client.retry(groups.commit, client.cluster, _GROUP, {self.ledger: offset})
            await client.pause(1.5)

    async def _keep_backing_up(self):
        while not self.simulation.is_stopping:
            await self.copier.pause(4)
            self.backups.append(await self.copier.retry(self._back_up))

    async def _back_up(self):
        with TemporaryDirectory() as folder:
            path, cluster = Path(folder, "backup"), self.copier.cluster
            try:
                async with asyncio.timeout(_PATIENCE_S):
                    metadata, _ = await copies.back_up(cluster, self.topics, str(path), no_progress)
            except TimeoutError:
                raise NotYetError("the backup takes too long") from None
            content = path.read_bytes()
        ends = {key: extent.end for key, extent in metadata.extents().items()}
        self.done(f"a backup reaches {ends}")
        transactions = transactions_of(self.histories)
        commits = {name for name, each in transactions.items() if "commit_asked" in each.steps}
        return _Taken(content, ends, commits, {self.ledger: list(self.offsets)})

    async def _check_restored(self, host, taken, is_settled):
        def histories_of(key):
            return as_backed_up(self.histories, key, taken.ends[key], taken.commits, is_settled)

        subject, machine = f"the backup up to {taken.ends}", RestoreMachine(self.simulation, host)
        self.simulation.note(f"{subject} is restored on {host}")
        await machine.restore(taken.content)
        async with machine.serving() as client:
            shown = await self._check_logs(subject, client, taken.ends, histories_of)
            source = (await self.read(self.ledger, 0)).entries
            require_none(subject, [f"{e} is not in the source" for e in shown if e not in source])
            ours = await client.retry(self._describe, client)
            theirs = await self.admin.retry(self._describe, self.admin)
            assert ours == theirs, f"{subject} has {ours}, and its source {theirs}"
            offsets = await _offsets(client)
            require_none(subject, list(restored_offset_faults(offsets, taken.offsets, taken.ends)))
            if is_settled:
                assert offsets == await _offsets(self.admin), f"{subject} has only {offsets}"
        self.simulation.count("backup restored")

    async def _check_logs(self, subject, client, ends, histories_of):
        """Returns the ledger's committed entries."""
        log = await read_log(client, self.compacted, ends[self.compacted])
        require_none(subject, list(compaction_faults(histories_of(self.compacted), log.entries)))
        key = self.ledger
        logs = {each: {key: await read_log(client, key, ends[key], each)} for each in ISOLATIONS}
        self.check_history(logs, histories=histories_of(key))
        return logs[COMMITTED][key].entries

    async def _describe(self, client):
        settings = await configs.describe(client.cluster, ResourceType.TOPIC, self.topics)
        return (await client.cluster.metadata([])).cluster_id, {
            name: (
                topic.topic_id,
                {c.name: c.value for c in settings[name] if c.config_source == ConfigSource.TOPIC},
            )
            for name, topic in (await client.topics(self.topics)).items()
        }


async def _offsets(client):
    stored = await client.retry(groups.committed, client.cluster, _GROUP)
    return {key: each.offset for key, each in stored.items()}
