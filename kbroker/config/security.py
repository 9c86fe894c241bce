"""The settings of TLS, SASL, ACLs and the audit log."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from kbroker.config.oauth import OAUTHBEARER, OAuthSettings
from kbroker.config.setting import Setting, Settings
from kbroker.config.value_types import BOOLEAN, LIST, SECRET, TEXT, integer, long, one_of
from kbroker.errors import ConfigError

MECHANISMS = "SCRAM-SHA-256", "SCRAM-SHA-512", "PLAIN"  # Those that are enabled by default.
ALL_MECHANISMS = *MECHANISMS, OAUTHBEARER
AUTHORIZER = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
STORE_PREFIXES = "ssl.keystore.", "ssl.key.password", "ssl.truststore."

_OF_A_LISTENER = re.compile(
    r"listener\.name\.[^.]+\.(?:(plain|scram-sha-(?:256|512)|oauthbearer)\.)?(.+)"
)
_OF_A_MECHANISM = "sasl.jaas.config", "connections.max.reauth.ms", *OAuthSettings.declared


class ListenerSettings(OAuthSettings):
    """Each may also be given for one listener, as `listener.name.NAME.SETTING`. They are checked
    only where they are used, since applications have variables of the same names."""

    # fmt: off
    keystore_type = Setting(
        "ssl.keystore.type", TEXT, "PEM",
        "`PEM`, `PKCS12` or `JKS`. The file's content decides [how it is read](security.md#tls).")
    keystore = Setting(
        "ssl.keystore.location", TEXT, "",
        "A file with the broker's key and certificate chain. It is read again when it changes.")
    keystore_password = Setting(
        "ssl.keystore.password", SECRET, "",
        "The password of a PKCS 12 keystore.")
    key_text = Setting(
        "ssl.keystore.key", SECRET, "",
        "The key as PEM text, in place of that file.")
    chain_text = Setting(
        "ssl.keystore.certificate.chain", SECRET, "",
        "Its certificates as PEM text.")
    key_password = Setting(
        "ssl.key.password", SECRET, "",
        "The password of an encrypted key.")
    truststore_type = Setting(
        "ssl.truststore.type", TEXT, "PEM",
        "The same, for the truststore.")
    truststore = Setting(
        "ssl.truststore.location", TEXT, "",
        "A file of the authorities that sign clients' and other brokers' certificates.")
    truststore_password = Setting(
        "ssl.truststore.password", SECRET, "",
        "The password of a PKCS 12 truststore.")
    authorities_text = Setting(
        "ssl.truststore.certificates", SECRET, "",
        "The authorities as PEM text.")
    allows_dn_changes = Setting(
        "ssl.allow.dn.changes", BOOLEAN, False,
        "A keystore that is set at run time may have a certificate with another subject.")
    allows_san_changes = Setting(
        "ssl.allow.san.changes", BOOLEAN, False,
        "Such a certificate may lack alternative names that the old one had.")
    client_auth = Setting(
        "ssl.client.auth", one_of("required", "requested", "none", any_case=True), "none",
        "Whether clients show a certificate. A SASL_SSL listener heeds only its own setting.")
    tls_versions = Setting[tuple[str, ...]](
        "ssl.enabled.protocols", LIST, ("TLSv1.2", "TLSv1.3"),
        "One or both of these.")
    host_check = Setting(
        "ssl.endpoint.identification.algorithm", TEXT, "https",
        "If empty, another broker's certificate need not name its host.")
    principal_rules = Setting(
        "ssl.principal.mapping.rules", TEXT, "DEFAULT",
        "From a certificate's subject to a user's name, such as `RULE:^CN=([^,]+).*$/$1/L`.")
    mechanisms = Setting[tuple[str, ...]](
        "sasl.enabled.mechanisms", LIST, MECHANISMS,
        "Some of these, and OAUTHBEARER. PLAIN also takes the users that have a SCRAM credential.")
    jaas = Setting(
        "sasl.jaas.config", SECRET, "",
        "As `listener.name.NAME.MECHANISM.sasl.jaas.config`: the `username` and `password` for "
        "other brokers, and PLAIN's `user_NAME` entries.")
    session_ms = Setting(
        "connections.max.reauth.ms", long(0), 0,
        "A connection must log in again within this time. 0 is never.")
    # fmt: on

    @property
    def has_truststore(self) -> bool:
        return bool(self.truststore or self.authorities_text)


class AccessSettings(Settings):
    # fmt: off
    peer_protocol = Setting(
        "security.inter.broker.protocol", TEXT, "PLAINTEXT",
        "Without `inter.broker.listener.name`, brokers use the first listener of this protocol.")
    peer_mechanism = Setting(
        "sasl.mechanism.inter.broker.protocol", TEXT, "",
        "How brokers log in to one another. The default is the first one that has credentials.")
    initial_user_text = Setting(
        "sasl.scram.initial.users", SECRET, "",
        'SCRAM users to store once, if there are none, as JSON: `{"NAME": "PASSWORD"}`.')
    failed_login_delay_ms = Setting(
        "connection.failed.authentication.delay.ms", integer(0), 100,
        "How long the refusal of a login is held back.")
    authorizer = Setting(
        "authorizer.class.name", TEXT, "",
        f"`{AUTHORIZER}` turns ACLs on.")
    super_user_list = Setting(
        "super.users", TEXT, "",
        "Those who may do anything, such as `User:admin;User:broker`.")
    allows_unlisted = Setting(
        "allow.everyone.if.no.acl.found", BOOLEAN, False,
        "A resource that no ACL names is open to all.")
    audit_path = Setting(
        "audit.log.file", TEXT, "",
        "Where changes and refusals are written, as JSON lines.")
    audit_max_bytes = Setting(
        "audit.log.max.bytes", long(1024), 100 * 1024 * 1024,
        "At this size it becomes `FILE.old`, and a new one begins.")
    # fmt: on


def parse_initial_users(text: str) -> dict[str, str]:
    with suppress(ValueError, RecursionError):
        users = json.loads(text or "{}")
        if isinstance(users, dict) and all(
            isinstance(each, str) and each.encode() for each in (*users, *users.values())
        ):
            return users
    # The text is not repeated, as it holds passwords.
    raise ConfigError('sasl.scram.initial.users needs the form {"NAME": "PASSWORD"}')


def listener_setting(name: str) -> Setting[Any] | None:
    """The setting that a name of the form `listener.name.NAME.SETTING` stands for."""
    match = _OF_A_LISTENER.fullmatch(name)
    if not match or (match[1] and match[2] not in _OF_A_MECHANISM):
        return None
    return ListenerSettings.declared.get(match[2])


def is_store_setting(name: str) -> bool:
    """Whether it names one listener's key or trust store, which can change at run time."""
    setting = listener_setting(name)
    return setting is not None and setting.name.startswith(STORE_PREFIXES)


def store_values(dynamic: Mapping[str, str], listener: str) -> dict[str, str]:
    """One listener's dynamic store settings, by their plain names."""
    stores = {name: value for name, value in dynamic.items() if is_store_setting(name)}
    return listener_values(stores, listener)


def listener_values(
    values: Mapping[str, str], listener: str, mechanism: str = ""
) -> dict[str, str]:
    prefix = f"listener.name.{listener.lower()}."
    return {
        name: values[scope + name]
        for scope in ("", prefix, f"{prefix}{mechanism.lower()}.")
        for name in ListenerSettings.declared
        if scope + name in values
    }
