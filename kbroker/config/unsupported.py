"""Kafka's broker settings that kbroker does not have, so that Kafka's files still load."""

import re
from collections.abc import Iterable

# These tune parts that do not exist here: KRaft, ZooKeeper, thread pools, JMX, tiered storage.
_WITHOUT_EFFECT = re.compile(
    r"""
    process\.roles | (controller|metadata|zookeeper|kraft|confluent|remote|metrics?|kafka)\..+
    | num\.[a-z.]*(threads|fetchers)[a-z.]* | background\.threads | queued\.max\..+
    | socket\.(send|receive)\.buffer\.bytes | socket\.(listen|connection)\..+
    | connections?\..+ | max\.connections?(\..+)? | request\.timeout\.ms
    | inter\.broker\..+ | early\.start\.listeners
    | replica\..+ | leader\.imbalance\..+
    | broker\.(heartbeat|session|id\.generation)\..+ | reserved\.broker\.max\.id
    | controlled\.shutdown\..+
    | log\.cleaner\.(threads|io\..+) | log\.flush\.(scheduler|start)\..+ | log\.dir\.failure\..+
    | log\.message\.(format\.version|downconversion\.enable) | log\.initial\.task\.delay\.ms
    | offsets\.(commit|load|topic\.compression)\..+ | [a-z.]+\.purgatory\.purge\.interval\.requests
    | transaction\.state\.log\.load\.buffer\.size
    | transaction\.(partition\.verification|two\.phase\.commit)\.enable
    | transaction\.abort\.timed\.out\.transaction\.cleanup\.interval\.ms
    | group\.consumer\.(regex\.refresh\.interval\.ms|assignor\.offload\.enable)
    | share\..+ | group\.(coordinator|share|streams)\..+
    | quota\.window\..+ | (alter\.log\.dirs\.)?replication\.quota\..+ | telemetry\..+
    | unstable\.(api|feature)\.versions\.enable | config\.providers(\..+)?
    """,
    re.VERBOSE,
)
# Only a broker has these, so they count even in an environment shared with applications.
_BROKER_SECURITY = re.compile(
    r"(create\.topic|alter\.config)\.policy\.class\.name|principal\.builder\.class"
)
# These tune a mechanism or the JVM. Ignoring one lets nobody in who would have been kept out.
_HARMLESS_SECURITY = re.compile(
    r"""
    (listener\.name\.[^.]+\.([^.]+\.)?)?
    ( sasl\.kerberos\..+ | sasl\.login\.(refresh|retry|connect|read)\..+
    | sasl\.oauthbearer\.jwks\.endpoint\.retry\..+
    | ssl\.protocol | ssl\.(key|trust)manager\.algorithm | ssl\.secure\.random\.implementation
    | ssl\.allow\.(dn|san)\.changes | delegation\.token\.(expiry|max\.lifetime)\..+ )
    """,
    re.VERBOSE,
)
_PROTECTIVE = re.compile(r"authorizer\.class\.name|(listener\.name\.[^.]+\.)?ssl\.client\.auth")
_NAMES_PROTOCOLS = "listeners", "advertised.listeners", "listener.security.protocol.map"
_ANY_SECURITY = re.compile(r"(ssl|sasl|delegation\.token|security)\..+")
_PER_LISTENER = re.compile(r"listener\.name\.([^.]+)\.(.+)")
_ASKS_FOR_NOTHING = ("", "none", "plaintext")


def is_without_effect(name: str) -> bool:
    return any(
        each.fullmatch(name) for each in (_WITHOUT_EFFECT, _HARMLESS_SECURITY, _PER_LISTENER)
    )


def is_for_controller(name: str, controller_listeners: Iterable[str]) -> bool:
    """KRaft's controller listener is never opened, so its security settings do not matter."""
    match = _PER_LISTENER.fullmatch(name)
    if match is None:
        return name == "sasl.mechanism.controller.protocol"
    return match[1] in (listener.lower() for listener in controller_listeners)


def is_security(name: str, *, in_shared_environment: bool) -> bool:
    if _HARMLESS_SECURITY.fullmatch(name):
        return False
    if _BROKER_SECURITY.fullmatch(name):
        return True
    if match := _PER_LISTENER.fullmatch(name):
        return not _WITHOUT_EFFECT.fullmatch(match[2])
    return not in_shared_environment and bool(_ANY_SECURITY.fullmatch(name))


def is_protective(name: str, value: str) -> bool:
    """Whether this setting, which kbroker has, is what keeps someone out."""
    if name in _NAMES_PROTOCOLS:
        # A map's `SSL:SSL` only repeats a default.
        return bool(re.search("SSL|SASL", re.sub(r"\b(\w+):\1\b", "", value.upper())))
    if name == "allow.everyone.if.no.acl.found":
        return value.strip().lower() == "false"
    return bool(_PROTECTIVE.fullmatch(name)) and asks_for_protection(value)


def asks_for_protection(value: str) -> bool:
    """Whether ignoring a security setting would leave the broker more open than asked."""
    return value.strip().lower() not in _ASKS_FOR_NOTHING
