"""Warnings about a set-up that protects less than its operator may think."""

import logging
from collections.abc import Collection

from kbroker.config.broker import BrokerConfig
from kbroker.config.oauth import JWKS_URL
from kbroker.security.listeners import ListenerSecurity

logger = logging.getLogger(__name__)

_REMEDY = "see docs/security.md"


def warn_of_exposure(listeners: Collection[ListenerSecurity], config: BrokerConfig) -> None:
    for each in listeners:
        warn_of_listener(f"listener {each.listener.name}", each.listener.bind.host, each, config)
    has_keys = any(name.endswith(JWKS_URL) and url for name, url in config.given.items())
    if has_keys and not any(each.token_validator for each in listeners):
        logger.warning("%s has no effect until sasl.enabled.mechanisms has OAUTHBEARER", JWKS_URL)
    if not any(each.authenticates for each in listeners):
        return
    if not config.authorizer:
        logger.warning("without authorizer.class.name, every user may do anything; %s", _REMEDY)
    elif config.allows_unlisted:
        logger.info("until the cluster has an ACL, every user may administer it")


def warn_of_listener(
    name: str, host: str, security: ListenerSecurity, config: BrokerConfig
) -> None:
    if host in ("localhost", "::1") or (host[:4] == "127." and host.replace(".", "").isdigit()):
        return
    if not security.authenticates:
        access = (
            "has User:ANONYMOUS's rights" if config.authorizer else "can read, write and delete all"
        )
        logger.warning("%s has no authentication: whoever reaches it %s; %s", name, access, _REMEDY)
    elif not security.listener.is_tls:
        logger.warning("%s has no TLS: its traffic can be read; %s", name, _REMEDY)
