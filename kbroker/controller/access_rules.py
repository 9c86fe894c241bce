"""Validation of changes to ACLs, SCRAM credentials and client quotas, and their records."""

import math
from collections.abc import Sequence

from kbroker.config.setting import quote
from kbroker.config.value_types import LONG_MAX
from kbroker.controller.records import (
    AccessControlEntryRecord,
    ClientQuotaRecord,
    UserScramCredentialRecord,
)
from kbroker.controller.security_image import SecurityImage
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.alter_client_quotas import QuotaChanges
from kbroker.protocol.messages.alter_user_scram_credentials import CredentialToDelete, NewCredential
from kbroker.security.acls import (
    ANY,
    CLUSTER_NAME,
    MATCH,
    Acl,
    AclFilter,
    Operation,
    PatternType,
    Permission,
    Resource,
)
from kbroker.security.credentials import (
    MAX_ITERATIONS,
    MIN_ITERATIONS,
    SCRAM_NAMES,
    ScramCredential,
)
from kbroker.security.quotas import CLIENT, FETCHED, PRODUCED, USER
from kbroker.system.bulk import filter_in_steps
from kbroker.system.steps import Steps

MAX_ENTRIES_OF_A_KIND = 100_000  # Of ACLs, of credentials, and of entities with quotas.
MAX_SALT_BYTES = MAX_USER_CHARS = 1024


def plan_acl(acl: Acl, security: SecurityImage, planned: int) -> AccessControlEntryRecord:
    _check_codes(acl, ())
    if acl.resource == Resource.CLUSTER and acl.name != CLUSTER_NAME:
        raise _invalid(f"The cluster's only name is {CLUSTER_NAME}.")
    if not acl.name:
        raise _invalid("A resource's name may not be empty.")
    if ":" not in acl.principal:
        raise _invalid(f"A principal has the form User:NAME, not {quote(acl.principal)}.")
    if acl not in security.acls:
        _check_limit(len(security.acls) + planned, "ACLs")
    return AccessControlEntryRecord(list(acl), True)


def matching_acls(wanted: AclFilter, security: SecurityImage) -> Steps[list[Acl]]:
    _check_codes(wanted, (ANY,))
    return filter_in_steps(wanted.matches, list(security.acls))


def plan_credential(
    changes: Sequence[CredentialToDelete | NewCredential], security: SecurityImage, planned: int
) -> UserScramCredentialRecord:
    """`changes` holds all of a request's changes for one user."""
    change = changes[0]
    if len(changes) > 1:
        raise ApiError(Error.DUPLICATE_RESOURCE, "The request names this user twice.")
    if not 0 < len(change.name) <= MAX_USER_CHARS:
        message = f"A user's name has 1 to {MAX_USER_CHARS} characters."
        raise ApiError(Error.UNACCEPTABLE_CREDENTIAL, message)
    if not (mechanism := SCRAM_NAMES.get(change.mechanism)):
        raise ApiError(Error.UNSUPPORTED_SASL_MECHANISM, "There is no such SCRAM mechanism.")
    is_known = (change.name, mechanism) in security.credentials
    if isinstance(change, CredentialToDelete):
        if not is_known:
            raise ApiError(Error.RESOURCE_NOT_FOUND, "The user has no such credential.")
        return UserScramCredentialRecord(change.name, mechanism, "")
    if (
        not MIN_ITERATIONS <= change.iterations <= MAX_ITERATIONS
        or len(change.salt) > MAX_SALT_BYTES
    ):
        raise ApiError(
            Error.UNACCEPTABLE_CREDENTIAL,
            f"It needs {MIN_ITERATIONS} to {MAX_ITERATIONS} iterations, and a salt of at most "
            f"{MAX_SALT_BYTES} bytes.",
        )
    if not is_known:
        _check_limit(len(security.credentials) + planned, "credentials")
    keys = ScramCredential.from_salted(
        mechanism, change.iterations, change.salt, change.salted_password
    )
    return UserScramCredentialRecord(change.name, mechanism, keys.as_text())


def plan_quotas(changes: QuotaChanges, security: SecurityImage, planned: int) -> ClientQuotaRecord:
    entity = {part.entity_type: part.entity_name for part in changes.entity}
    if not entity or len(entity) < len(changes.entity) or not entity.keys() <= {USER, CLIENT}:
        raise _invalid(f"A quota is for a {USER}, a {CLIENT}, or one of each.")
    if len({each.key for each in changes.ops}) < len(changes.ops):
        raise _invalid("The request names a quota twice.")
    rates = dict(security.quotas.get(tuple(sorted(entity.items())), {}))
    if not rates:
        _check_limit(len(security.quotas) + planned, "quotas")
    for change in changes.ops:
        if change.remove:
            rates.pop(change.key, None)
        elif change.key not in (PRODUCED, FETCHED):
            raise _invalid(f"The quotas are {PRODUCED} and {FETCHED}, not {quote(change.key)}.")
        elif not (1 <= change.value <= LONG_MAX and change.value == math.floor(change.value)):
            raise _invalid(f"{change.key} must be a whole number from 1 up.")
        else:
            rates[change.key] = change.value
    return ClientQuotaRecord(entity, rates)


def _check_codes(acl: Acl | AclFilter, also: tuple[int, ...]) -> None:
    for name, kind, code in (
        ("resource", Resource, acl.resource),
        ("pattern", PatternType, ANY if also and acl.pattern == MATCH else acl.pattern),
        ("operation", Operation, acl.operation),
        ("permission", Permission, acl.permission),
    ):
        if code not in (*kind, *also):
            raise _invalid(f"There is no {name} type {code} for this.")


def _check_limit(count: int, kind: str) -> None:
    if count >= MAX_ENTRIES_OF_A_KIND:
        message = f"A cluster may have at most {MAX_ENTRIES_OF_A_KIND} {kind}."
        raise ApiError(Error.POLICY_VIOLATION, message)


def _invalid(message: str) -> ApiError:
    return ApiError(Error.INVALID_REQUEST, message)
