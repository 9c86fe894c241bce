import pytest

from compat.harness.broker_process import HOST
from compat.harness.kbroker_process import KbrokerProcess
from compat.harness.ports import free_ports


@pytest.fixture(scope="module")
def served():
    """A broker with its registry, as users start it."""
    address = f"{HOST}:{free_ports(1)[0]}"
    with KbrokerProcess(arguments=["--schema-registry", address]) as broker:
        broker.schema_registry_url = f"http://{address}"
        yield broker
        assert "Traceback" not in broker.log()
