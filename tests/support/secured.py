"""A broker with SASL and ACLs, whose super user is `admin`. A user's password is `NAME-secret`."""

from kbroker.config.security import AUTHORIZER
from kbroker.protocol.messages.alter_user_scram_credentials import (
    AlterUserScramCredentialsRequest,
    NewCredential,
)
from kbroker.protocol.messages.create_acls import CreateAclsRequest, NewAcl
from kbroker.protocol.messages.metadata import MetadataRequest
from kbroker.protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from kbroker.protocol.messages.sasl_handshake import SaslHandshakeRequest
from kbroker.security.acls import Acl, PatternType, Permission
from kbroker.security.credentials import MIN_ITERATIONS, SCRAM_CODES, salted
from kbroker.security.sasl import ScramClient, plain_token
from tests.support.node import RunningNode
from tests.support.wire import Wire


def jaas(module, **options):
    listed = " ".join(f'{name}="{value}"' for name, value in options.items())
    return f"org.apache.kafka.common.security.{module}LoginModule required {listed};"


def settings_for(protocol):
    own = jaas("plain.Plain", username="admin", password="admin-secret", user_admin="admin-secret")
    return {
        "listeners": f"{protocol}://127.0.0.1:0",
        f"listener.name.{protocol.lower()}.plain.sasl.jaas.config": own,
        "authorizer.class.name": AUTHORIZER,
        "super.users": "User:admin",
        "connection.failed.authentication.delay.ms": 0,
        "offsets.topic.num.partitions": 1,
        "transaction.state.log.num.partitions": 1,
    }


def tls_settings(authority, name="broker"):
    return {
        "ssl.keystore.location": authority.issue(name),
        "ssl.truststore.location": authority.path,
    }


def is_served(node, context):
    try:
        return bool(node.connect(tls=context).call(MetadataRequest([])).brokers)
    except OSError:
        return False


def java_settings(user, authority=None, mechanism="PLAIN"):
    module = "plain.Plain" if mechanism == "PLAIN" else "scram.Scram"
    trust = authority and {
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": str(authority.path),
    }
    return {
        "security.protocol": "SASL_SSL" if authority else "SASL_PLAINTEXT",
        "sasl.mechanism": mechanism,
        "sasl.jaas.config": jaas(module, username=user, password=f"{user}-secret"),
        **(trust or {}),
    }


def properties_file(path, settings):
    path.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    return path


def log_in(wire, user, mechanism="PLAIN", password=None):
    """Returns the last reply."""
    password = password or f"{user}-secret"
    assert not wire.call(SaslHandshakeRequest(mechanism)).error_code
    if mechanism == "PLAIN":
        return wire.call(SaslAuthenticateRequest(plain_token(user, password)))
    scram = ScramClient(mechanism, user, password)
    challenge = wire.call(SaslAuthenticateRequest(scram.first())).auth_bytes
    return wire.call(SaslAuthenticateRequest(scram.final(challenge)))


def add_user(wire, user):
    for mechanism, code in SCRAM_CODES.items():
        secret = salted(mechanism, f"{user}-secret".encode(), b"salt", MIN_ITERATIONS)
        new = NewCredential(user, code, MIN_ITERATIONS, b"salt", secret)
        assert not wire.call(AlterUserScramCredentialsRequest([], [new])).results[0].error_code


def allowing(user, operation, resource, name, host="*"):
    return Acl(
        resource, name, PatternType.LITERAL, f"User:{user}", host, operation, Permission.ALLOW
    )


def add_acls(wire, *acls):
    results = wire.call(CreateAclsRequest([NewAcl(*acl) for acl in acls])).results
    assert not any(each.error_code for each in results), results


class SecuredNode(RunningNode):
    def __init__(self, data_dir, settings=None, **options):
        super().__init__(data_dir, settings_for("SASL_PLAINTEXT") | (settings or {}), **options)

    def start(self):
        super().start()
        self.admin = self.connect_as("admin")

    def connect_as(self, user, **options):
        wire = self.connect(**options)
        assert not log_in(wire, user).error_code
        return wire

    def new_user(self, user, *acls, **options):
        add_user(self.admin, user)
        add_acls(self.admin, *acls)
        return self.connect_as(user, **options)


def shown_certificate(address, context):
    with Wire(address, tls=context) as wire:
        return wire.socket.getpeercert(binary_form=True)


def of_listener(listener, **values):
    """`keystore_location=...` becomes `listener.name.NAME.ssl.keystore.location`."""
    return {f"listener.name.{listener}.ssl.{k.replace('_', '.')}": v for k, v in values.items()}
