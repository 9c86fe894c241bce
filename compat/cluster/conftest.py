import pytest

from compat.harness.etcd import Etcd
from compat.harness.first_release import first_release  # noqa: F401


@pytest.fixture(scope="session")
def etcd():
    """One member for the whole run: use a prefix of your own."""
    with Etcd() as etcd:
        yield etcd
