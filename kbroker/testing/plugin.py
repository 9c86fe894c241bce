"""The pytest plugin. Installing kbroker registers it, so it is imported by every run of any
version of pytest. Its annotations are quoted, because older versions lack those names."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

from kbroker import testing

if TYPE_CHECKING:
    from kbroker.testing.cluster import EmbeddedCluster
    from kbroker.testing.embedded import EmbeddedBroker


def pytest_configure(config: "pytest.Config") -> None:
    config.addinivalue_line(
        "markers",
        "kafka_broker(config=None, *, topics=(), port=0, subprocess=False): how the kafka_broker "
        "fixture starts",
    )
    config.addinivalue_line(
        "markers",
        "kafka_cluster(config=None, *, nodes=3, topics=(), racks=(), subprocess=False): how the "
        "kafka_cluster fixture starts",
    )


@pytest.fixture
def kafka_broker(request: "pytest.FixtureRequest") -> "Iterator[EmbeddedBroker]":
    """A fresh broker for this test. Give clients `kafka_broker.bootstrap_servers`."""
    with testing.EmbeddedBroker(**_marked(request, "kafka_broker")) as broker:
        yield broker


@pytest.fixture
def kafka_cluster(request: "pytest.FixtureRequest") -> "Iterator[EmbeddedCluster]":
    """A fresh cluster of three for this test."""
    with testing.EmbeddedCluster(**_marked(request, "kafka_cluster")) as cluster:
        yield cluster


def _marked(request: "pytest.FixtureRequest", name: str) -> dict[str, Any]:
    from kbroker.testing.embedded import partition_counts  # Only a test that asks loads it.

    config: dict[str, object] = {}
    options: dict[str, Any] = {}
    topics: dict[str, int] = {}
    for marker in reversed(list(request.node.iter_markers(name))):  # The closest wins.
        options |= marker.kwargs
        for given in *marker.args, options.pop("config", None):
            config |= given or {}
        topics |= partition_counts(options.pop("topics", ()))
    return {"config": config, "topics": topics, **options}


@pytest.fixture(scope="session")
def kafka_session_options() -> dict[str, Any]:
    """Override it to give `kafka_session_broker` the arguments of `EmbeddedBroker`."""
    return {}


@pytest.fixture(scope="session")
def kafka_session_broker(kafka_session_options: dict[str, Any]) -> "Iterator[EmbeddedBroker]":
    """One broker for the whole run. `reset()` empties it and keeps its address."""
    with testing.EmbeddedBroker(**kafka_session_options) as broker:
        yield broker
