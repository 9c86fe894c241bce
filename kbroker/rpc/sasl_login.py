"""The client's side of SaslHandshake and SaslAuthenticate, for PLAIN and SCRAM."""

from collections.abc import Awaitable, Callable
from typing import Any

from kbroker.protocol.errors import Error
from kbroker.protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from kbroker.protocol.messages.sasl_handshake import SaslHandshakeRequest
from kbroker.rpc.errors import ClientError, check
from kbroker.security.client_security import SaslCredentials
from kbroker.security.sasl import LoginError, ScramClient, plain_token


async def log_in(ask: Callable[[object], Awaitable[Any]], login: SaslCredentials) -> int:
    """Returns the session's lifetime in milliseconds, or 0 if it does not expire."""
    doing = f"log in as {login.user!r}"
    offer = await ask(SaslHandshakeRequest(login.mechanism))
    has_no_sasl = offer.error_code == Error.ILLEGAL_SASL_STATE
    offered = "no SASL" if has_no_sasl else f"only {', '.join(offer.mechanisms)}"
    check(offer.error_code, doing, f"the listener has {offered}")

    async def step(token: bytes) -> Any:
        reply = await ask(SaslAuthenticateRequest(token))
        check(reply.error_code, doing, reply.error_message)
        return reply

    if login.mechanism == "PLAIN":
        return int((await step(plain_token(login.user, login.password))).session_lifetime_ms)
    scram = ScramClient(login.mechanism, login.user, login.password)
    try:
        challenge = (await step(scram.first())).auth_bytes
        outcome = await step(scram.final(challenge))
        scram.check(outcome.auth_bytes)
    except LoginError as error:
        raise ClientError(f"cannot {doing}: {error}") from None
    return int(outcome.session_lifetime_ms)
