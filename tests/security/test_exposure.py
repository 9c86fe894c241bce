import pytest

from kbroker.config.broker import BrokerConfig
from kbroker.security.exposure import warn_of_exposure
from kbroker.security.listeners import ListenerSecurity
from kbroker.system.clock import Clock


@pytest.mark.parametrize(
    ("listeners", "warnings"),
    [
        (None, []),
        ("PLAINTEXT://127.0.0.1:1", []),
        ("PLAINTEXT://[::1]:1", []),
        ("PLAINTEXT://:1", ["can read, write and delete all"]),
        ("PLAINTEXT://127.example.com:1", ["has no authentication"]),
        ("SASL_PLAINTEXT://0.0.0.0:1", ["has no TLS", "every user may do anything"]),
    ],
)
def test_listening_wider_is_warned_of(caplog, listeners, warnings):
    config = BrokerConfig({"listeners": listeners} if listeners else {})
    warn_of_exposure([ListenerSecurity(each, config, Clock()) for each in config.listeners], config)
    assert all(words in line for words, line in zip(warnings, caplog.messages, strict=True))
