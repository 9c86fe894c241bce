"""DescribeUserScramCredentials: which mechanisms each user has, and no secret."""

from kbroker.protocol.schema import Int8, Int16, Int32, struct, wire


@struct
class WantedUser:
    name: str = ""


@struct
class DescribeUserScramCredentialsRequest:
    users: list[WantedUser] | None = wire()


@struct
class DescribedCredential:
    mechanism: Int8 = 0
    iterations: Int32 = 0


@struct
class DescribedUser:
    user: str = ""
    error_code: Int16 = 0
    error_message: str | None = ""
    credential_infos: list[DescribedCredential] = wire()


@struct
class DescribeUserScramCredentialsResponse:
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = ""
    results: list[DescribedUser] = wire()
