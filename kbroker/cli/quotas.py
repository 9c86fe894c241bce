"""`kbroker quotas`: list, set and delete client quotas."""

from kbroker.cli.output import print_rows, report
from kbroker.cli.run_client import Options, with_cluster
from kbroker.client import security
from kbroker.errors import ConfigError
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.security.quotas import CLIENT, FETCHED, PRODUCED, USER
from kbroker.views.access import ENTITY_TYPES, RATE_KEYS, quota_list

_DEFAULT = "*"


@with_cluster
async def list_all(cluster: ClusterClient, options: Options) -> None:
    rows = [
        [
            *(_DEFAULT if (name := quota.get(part, "")) is None else name for part in ENTITY_TYPES),
            *(quota[rate] for rate in RATE_KEYS),
        ]
        for quota in await quota_list(cluster)
    ]
    print_rows(options, [*ENTITY_TYPES, *RATE_KEYS], sorted(rows, key=str))


@with_cluster
async def set_rates(cluster: ClusterClient, options: Options) -> None:
    given = {PRODUCED: options.produce, FETCHED: options.fetch}
    if not (rates := {key: rate for key, rate in given.items() if rate is not None}):
        raise ConfigError("give --produce or --fetch, in bytes a second")
    await security.set_quotas(cluster, _entity(options), rates)
    report(options, rates, "Set the quotas.")


@with_cluster
async def delete(cluster: ClusterClient, options: Options) -> None:
    await security.set_quotas(cluster, entity := _entity(options), {PRODUCED: None, FETCHED: None})
    report(options, {"deleted": entity}, "Deleted the quotas.")


def _entity(options: Options) -> security.Entity:
    given = {USER: options.user, CLIENT: options.client_id}
    entity = {
        k: None if name == _DEFAULT else name for k, name in given.items() if name is not None
    }
    if not entity:
        raise ConfigError(
            f"name a --user or a --client-id; '{_DEFAULT}' is each that has no quota of its own"
        )
    return entity
