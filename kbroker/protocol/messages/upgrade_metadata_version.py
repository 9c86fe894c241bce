"""UpgradeMetadataVersion, kbroker's own: finalise the latest version that the broker knows."""

from kbroker.protocol.schema import Int16, struct


@struct
class UpgradeMetadataVersionRequest:
    validate_only: bool = False


@struct
class UpgradeMetadataVersionResponse:
    error_code: Int16 = 0
    error_message: str | None = None
    previous_version: str = ""
    new_version: str = ""
