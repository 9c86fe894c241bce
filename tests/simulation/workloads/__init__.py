"""The work that clients do beside the faults. A seed picks a few workloads, to stay short."""

from tests.simulation.workloads.backup import Backup
from tests.simulation.workloads.channels import Channels
from tests.simulation.workloads.compaction import Compaction
from tests.simulation.workloads.delays import Delays
from tests.simulation.workloads.groups import ClassicGroup, ConsumerGroup
from tests.simulation.workloads.idempotent import Idempotent
from tests.simulation.workloads.pipelined import Pipelined
from tests.simulation.workloads.reassignment import Reassignment
from tests.simulation.workloads.recreation import Recreation
from tests.simulation.workloads.registry import Registry
from tests.simulation.workloads.retention import Retention
from tests.simulation.workloads.share_group import ShareGroup
from tests.simulation.workloads.transactions import Transactions

WORKLOADS = {
    each.name: each
    for each in (
        Idempotent,
        Transactions,
        Compaction,
        Retention,
        ClassicGroup,
        ConsumerGroup,
        Reassignment,
        Recreation,
        ShareGroup,
        Delays,
        Channels,
        Backup,
        Pipelined,
        Registry,
    )
}


def choose_workloads(simulation):
    rng = simulation.rng("workloads")
    drawn = [name for name in WORKLOADS if name not in (Pipelined.name, Registry.name)]
    names = rng.sample(drawn, rng.randint(2, 3))
    if rng.random() < 0.3:  # Most real writes look like these, so they get a larger share.
        names[-1] = Pipelined.name
    if simulation.seed % 5 == 1:  # Not drawn, so that the seeds that once failed keep their runs.
        names[0] = Registry.name
    return [WORKLOADS[name](simulation) for name in names]
