"""The SCRAM users of `sasl.scram.initial.users`, which Kafka adds when it formats its storage."""

from collections.abc import Mapping

from kbroker.controller.controller import Controller
from kbroker.controller.records import MetadataRecord, UserScramCredentialRecord
from kbroker.security.credentials import SCRAM_CODES, ScramCredential


async def add_initial_users(controller: Controller, passwords: Mapping[str, str]) -> None:
    """Does nothing once there is a user, so that a restart undoes no change of a password."""
    if not passwords or controller.image.security.credentials:
        return
    records: list[MetadataRecord] = [
        UserScramCredentialRecord(
            user, mechanism, ScramCredential.from_password(mechanism, password.encode()).as_text()
        )
        for user, password in passwords.items()
        for mechanism in SCRAM_CODES
    ]
    await controller.commit(lambda image: [] if image.security.credentials else records)
