"""The mechanism of `make mutations`, on a sample of sites."""

import ast
import random

import pytest

from compat.behaviour import brokers
from compat.behaviour.scenario import discover, scenario
from compat.mutation.exemptions import EXEMPT, exemption_of, unused_exemptions
from compat.mutation.launch import WRONG_CODE
from compat.mutation.mutant import run_tests
from compat.mutation.sites import ROOT, find_sites, sites_in
from compat.mutation.trial import Trial
from kbroker.protocol.messages.describe_cluster import DescribeClusterRequest

SITES = find_sites()
SAMPLED_FILES = {
    "api/handlers/api_versions.py",
    "api/handlers/describe_cluster.py",
    "api/handlers/list_config_resources.py",
}
SAMPLED_SCENARIOS = ["api_versions", "describe_cluster", "list_config_resources"]
SAMPLE = random.Random(0).sample([each for each in SITES if each.file in SAMPLED_FILES], 4)
_CONTROLLER_ENDPOINT = 2


@pytest.fixture(scope="module")
def kafka():
    with brokers.OnDemand(brokers.kafka) as kafka:
        yield kafka.address


@pytest.fixture(scope="module")
def trial(kafka):
    return Trial([each for each in discover(*SAMPLED_SCENARIOS) if not each.settings], kafka)


def site_of(code):
    return next(each for each in SITES if each.code == code)


@pytest.mark.parametrize("site", SAMPLE, ids=lambda site: site.id)
def test_a_scenario_passes_until_the_code_is_changed(trial, site):
    assert trial.catch(site)
    assert trial.failing == {}


def test_a_code_that_is_reached_off_the_record_survives(kafka):
    @scenario
    def careless(client):
        client.call(DescribeClusterRequest())
        with client.unrecorded():
            client.call(DescribeClusterRequest(endpoint_type=_CONTROLLER_ENDPOINT))

    trial, site = Trial(careless.scenarios, kafka), site_of("MISMATCHED_ENDPOINT_TYPE")
    assert (trial.reaches(site), trial.catch(site), trial.failing) == (True, None, {})
    assert not trial.reaches(site_of("UNSUPPORTED_ENDPOINT_TYPE"))


def test_a_scenario_that_fails_anyway_catches_nothing(kafka):
    @scenario
    def broken(client):
        client.call(DescribeClusterRequest(endpoint_type=_CONTROLLER_ENDPOINT))
        client.note("address", client.address)

    trial = Trial(broken.scenarios, kafka)
    assert trial.catch(site_of("MISMATCHED_ENDPOINT_TYPE")) is None
    assert list(trial.failing) == [broken.scenarios[0].name]


def test_a_listed_test_passes_until_the_code_is_changed():
    site = site_of("LEADER_NOT_AVAILABLE")
    tests = [exemption_of(site).test]
    assert run_tests(tests)[0] == pytest.ExitCode.OK
    assert run_tests(tests, site.id) == (pytest.ExitCode.TESTS_FAILED, {site.id})


def test_each_exemption_names_a_site_and_a_test_that_exist():
    assert unused_exemptions(SITES) == []
    for test in filter(None, (each.test for each in EXEMPT.values())):
        file, name = test.split("::")
        assert f"def {name}(" in (ROOT / file).read_text()


def test_the_wrong_code_is_wrong_everywhere():
    assert WRONG_CODE not in {each.code for each in SITES}


def test_sites_are_named_without_their_lines():
    source = "T = Error.A\nclass C:\n def f(x=errors.Error.B): return Error.B, Error(1).name"
    ids = [site.id for site, _ in sites_in(ast.parse(source), "m.py")]
    assert ids == ["m.py:<module>:A#1", "m.py:C.f:B#1", "m.py:C.f:B#2"]
