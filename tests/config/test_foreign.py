import pytest

from kbroker.config.sources import SettingsSource, merge
from kbroker.errors import ConfigError


@pytest.mark.parametrize(
    "name",
    [
        "group.consumer.session.timeout.ms",
        "group.consumer.migration.policy",
        "transaction.max.timeout.ms",
        "transactional.id.expiration.ms",
    ],
)
def test_slip_in_a_group_or_transaction_setting_gets_a_suggestion(name):
    with pytest.raises(ConfigError, match=f"did you mean {name}"):
        merge([SettingsSource("flags", {f"{name}s": "1"})])


def test_kafkas_other_group_and_transaction_settings_load():
    names = [
        "group.consumer.regex.refresh.interval.ms",
        "group.coordinator.threads",
        "transaction.abort.timed.out.transaction.cleanup.interval.ms",
        "transaction.partition.verification.enable",
        "transaction.state.log.load.buffer.size",
        "transaction.two.phase.commit.enable",
    ]
    assert merge([SettingsSource("flags", dict.fromkeys(names, "1"))]).given == {}
