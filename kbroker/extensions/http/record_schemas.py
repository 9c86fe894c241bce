"""Where the routes that read and write records get schemas."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from kbroker.config.broker import BrokerConfig
from kbroker.config.properties import read_properties
from kbroker.errors import ConfigError
from kbroker.extensions.http.settings import REGISTRY_CLIENT_FILE, REGISTRY_URL
from kbroker.hooks import CoreParts
from kbroker.security.authorizer import Authorizer
from kbroker.system.threads import Threads

if TYPE_CHECKING:
    from kbroker.client.schema_catalog import SchemaCatalog
    from kbroker.views.schema_calls import SchemaCalls

_MAX_OVERRUNS = 3  # For one request.
_MAX_REGISTRY_REQUESTS = 2

# A user's view of the registry, for one request. None means that there are no schemas.
CatalogFactory = Callable[[Authorizer], "SchemaCatalog | None"]


@runtime_checkable
class SchemaProvider(Protocol):
    """The hook of an extension that holds schemas."""

    def schema_catalog(self, authorizer: Authorizer) -> "SchemaCatalog | None": ...


def catalog_factory(core: CoreParts) -> CatalogFactory:
    if core.config[REGISTRY_URL]:
        catalog = _outside_catalog(core.config, core.replicas.threads)
        return lambda _: catalog
    providers = (
        each.schema_catalog for each in core.extensions if isinstance(each, SchemaProvider)
    )
    return next(providers, lambda _: None)


def new_calls(threads: Threads) -> "SchemaCalls":
    from kbroker.schemas.workers import WorkerPoolRunner
    from kbroker.views.schema_calls import SchemaCalls

    return SchemaCalls(WorkerPoolRunner(threads), _MAX_OVERRUNS)


def _outside_catalog(config: BrokerConfig, threads: Threads) -> "SchemaCatalog":
    from kbroker.client.schema_catalog import RemoteCatalog
    from kbroker.client.schema_registry import SchemaRegistryClient

    path = config[REGISTRY_CLIENT_FILE]
    try:
        client = SchemaRegistryClient(config[REGISTRY_URL], read_properties(path) if path else {})
    except ConfigError as error:
        raise ConfigError(f"{REGISTRY_URL.name}: {error}") from None
    # Threads of its own, since a registry that hangs must not hold those of the disk.
    pool = ThreadPoolExecutor(_MAX_REGISTRY_REQUESTS, "kbroker-registry-client")
    return RemoteCatalog(client, lambda job: threads.wait_for(pool.submit(job)))
