"""AlterUserScramCredentials (KIP-554): set or delete users' SCRAM credentials."""

from kbroker.protocol.schema import Int8, Int16, Int32, struct, wire


@struct
class CredentialToDelete:
    name: str = ""
    mechanism: Int8 = 0


@struct
class NewCredential:
    name: str = ""
    mechanism: Int8 = 0
    iterations: Int32 = 0
    salt: bytes = b""
    salted_password: bytes = b""


@struct
class AlterUserScramCredentialsRequest:
    deletions: list[CredentialToDelete] = wire()
    upsertions: list[NewCredential] = wire()


@struct
class AlteredUser:
    user: str = ""
    error_code: Int16 = 0
    error_message: str | None = ""


@struct
class AlterUserScramCredentialsResponse:
    throttle_time_ms: Int32 = 0
    results: list[AlteredUser] = wire()
