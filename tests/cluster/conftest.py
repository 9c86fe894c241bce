from contextlib import ExitStack

import pytest

from tests.support.cluster import Replicated


@pytest.fixture
def start_cluster(tmp_path):
    """compat/cluster/test_on_etcd.py replaces it, to run the same tests on etcd."""
    with ExitStack() as clusters:
        yield lambda *arguments, **options: clusters.enter_context(
            Replicated(tmp_path, *arguments, **options)
        )
