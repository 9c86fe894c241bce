"""The SCRAM users of `sasl.scram.initial.users`, which Kafka adds when it formats its storage."""

import logging
from collections.abc import Mapping

from kbroker.config.setting import quote
from kbroker.controller.controller import Controller
from kbroker.controller.image import MetadataImage
from kbroker.controller.records import ConfigRecord, MetadataRecord, UserScramCredentialRecord
from kbroker.protocol.resources import INITIAL_USERS
from kbroker.security.credentials import SCRAM_CODES, ScramCredential

logger = logging.getLogger(__name__)


async def add_initial_users(controller: Controller, passwords: Mapping[str, str]) -> None:
    """Acts once in a cluster's life, so that no restart undoes a deletion or a new password."""

    def decide(image: MetadataImage) -> list[MetadataRecord]:
        if image.configs_of(INITIAL_USERS, ""):
            return []
        records: list[MetadataRecord] = [ConfigRecord(INITIAL_USERS, "", {"applied": "true"})]
        for user, password in () if image.security.credentials else passwords.items():
            for mechanism in SCRAM_CODES:
                credential = ScramCredential.from_password(mechanism, password.encode())
                records.append(UserScramCredentialRecord(user, mechanism, credential.as_text()))
        return records

    if not passwords:
        return
    if not controller.image.configs_of(INITIAL_USERS, ""):
        await controller.commit(decide)
    credentials = controller.image.security.credentials
    for user, password in passwords.items():
        stored = [
            ScramCredential.parse(each, credentials[user, each])
            for each in SCRAM_CODES
            if (user, each) in credentials
        ]
        if not (stored and all(each.matches(password.encode()) for each in stored)):
            logger.warning(
                "the SCRAM user %s %s; sasl.scram.initial.users (or KAFKA_CLIENT_USERS) applies "
                "only once, so use `kbroker users`",
                quote(user),
                "keeps a password other than the configured one" if stored else "does not exist",
            )
