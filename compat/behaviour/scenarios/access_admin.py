"""The APIs for ACLs, credentials and quotas, and SASL's on a listener without it."""

from compat.behaviour import differences
from compat.behaviour.admin_requests import Admin
from compat.behaviour.scenario import scenario
from compat.behaviour.scenarios.denials import WITH_ACLS, shut_others_out
from kbroker.protocol.apis import Api
from kbroker.protocol.messages.alter_client_quotas import (
    AlterClientQuotasRequest,
    QuotaChange,
    QuotaChanges,
)
from kbroker.protocol.messages.alter_user_scram_credentials import (
    AlterUserScramCredentialsRequest,
    CredentialToDelete,
    NewCredential,
)
from kbroker.protocol.messages.create_acls import CreateAclsRequest, NewAcl
from kbroker.protocol.messages.delete_acls import AclsToDelete, DeleteAclsRequest
from kbroker.protocol.messages.describe_acls import DescribeAclsRequest
from kbroker.protocol.messages.describe_client_quotas import (
    DescribeClientQuotasRequest,
    EntityMatch,
    EntityPart,
)
from kbroker.protocol.messages.describe_user_scram_credentials import (
    DescribeUserScramCredentialsRequest,
    WantedUser,
)
from kbroker.protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from kbroker.protocol.messages.sasl_handshake import SaslHandshakeRequest
from kbroker.security.acls import MATCH, AclFilter, Operation, PatternType, Permission, Resource
from kbroker.security.quotas import CLIENT, FETCHED, PRODUCED, USER
from tests.support.secured import allowing

ACL = allowing("ann", Operation.READ, Resource.TOPIC, "orders")


@scenario(settings=WITH_ACLS, version=Api.CREATE_ACLS.versions)
def acls(client, version):
    shut_others_out(client)
    name, user = client.name(), f"User:{client.name()}"
    exact = ACL._replace(name=name, principal=user)
    rules = [exact, exact, exact._replace(name=name[:-1], pattern=PatternType.PREFIXED)]
    rules += [exact._replace(name="*"), exact._replace(host="10.0.0.7", permission=Permission.DENY)]
    rules += [exact._replace(resource=Resource.GROUP, operation=Operation.ALL)]
    client.call(CreateAclsRequest([NewAcl(*each) for each in rules]), version)
    Admin(client).catch_up()
    own = AclFilter(principal=user)
    filters = [own, own._replace(name=name), own._replace(name=name, pattern=MATCH)]
    filters += [own._replace(operation=Operation.READ, host="*"), own._replace(name="other")]
    for each in filters:
        client.call(DescribeAclsRequest(*each), version)
    for group in [AclFilter(*exact)], [own._replace(name="other"), own], [own]:
        client.call(DeleteAclsRequest([AclsToDelete(*each) for each in group]), version)


@scenario(settings=WITH_ACLS)
def faulty_acls(client):
    shut_others_out(client)
    for faulty in (
        ACL._replace(name=""),
        ACL._replace(resource=Resource.CLUSTER),
        ACL._replace(principal="ann"),
    ):
        client.call(CreateAclsRequest([NewAcl(*faulty)]))


@scenario
def without_an_authorizer(client):
    client.call(CreateAclsRequest([NewAcl(*ACL)]))
    client.call(DescribeAclsRequest(*AclFilter()))
    client.call(DeleteAclsRequest([AclsToDelete(*ACL)]))


@scenario
def without_sasl(client):
    client.call(SaslHandshakeRequest("PLAIN"))
    client.call(SaslAuthenticateRequest(b"\0a\0b"))


@scenario
def credentials(client):
    ann, bob = client.name(), client.name()

    def new(name, mechanism=1, iterations=4096):
        return NewCredential(name, mechanism, iterations, b"salt", bytes(32))

    def alter(*upsertions, deletions=()):
        client.call(AlterUserScramCredentialsRequest(list(deletions), list(upsertions)))

    for upsertion in (
        new(ann),
        new(ann, 2, 16_384),
        new(bob, 0),
        new(bob, 1, 4095),
        new(bob, 1, 16_385),
        new(""),
    ):
        alter(upsertion)
    alter(new(bob), new(bob, 2))
    Admin(client).catch_up()
    for names in [ann, bob], [ann, ann]:
        client.call(DescribeUserScramCredentialsRequest([WantedUser(each) for each in names]))
    for mechanism in 1, 1, 2, 3:
        alter(deletions=[CredentialToDelete(ann, mechanism)])


@scenario(version=Api.ALTER_CLIENT_QUOTAS.versions)
def quotas(client, version):
    user, app = EntityPart(USER, client.name()), EntityPart(CLIENT, client.name())
    entities = [user], [user, app], [user, EntityPart(CLIENT, None)]

    def alter(entity, *changes, validate_only=False):
        request = AlterClientQuotasRequest(
            [QuotaChanges(entity, [QuotaChange(*c) for c in changes])], validate_only
        )
        client.call(request, version)

    def describe(*more, strict=False):
        matches = [EntityMatch(USER, 0, user.entity_name), *(EntityMatch(*each) for each in more)]
        client.call(DescribeClientQuotasRequest(matches, strict), version)

    for entity in entities:
        alter(entity, (PRODUCED, 1000), (FETCHED, 2000))
    alter([user], (PRODUCED, 5), validate_only=True)
    for change in (PRODUCED, 0), (PRODUCED, -1), (PRODUCED, 1.5), ("other", 1):
        alter([user], change)
    alter([user], (PRODUCED, 1), (PRODUCED, 2))
    for entity in [], [EntityPart("other", "x")]:
        alter(entity, (PRODUCED, 1))
    with client.differs(differences.ONLY_BYTE_QUOTAS):
        alter([user], ("request_percentage", 50), validate_only=True)
    Admin(client).catch_up()
    describe()
    describe(strict=True)
    for more in (
        (CLIENT, 0, app.entity_name),
        (CLIENT, 1, None),
        (CLIENT, 2, None),
        (CLIENT, 0, None),
        (USER, 2, None),
        ("other", 2, None),
    ):
        describe(more)
    for entity in entities:
        alter(entity, (PRODUCED, 0, True), (FETCHED, 0, True))
    Admin(client).catch_up()
    describe()
