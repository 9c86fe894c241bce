"""One listener's TLS and SASL settings."""

from kbroker.config.broker import BrokerConfig
from kbroker.config.listeners import Listener
from kbroker.config.oauth import OAUTHBEARER, TOKEN_URL
from kbroker.config.security import ALL_MECHANISMS, MECHANISMS, ListenerSettings, listener_values
from kbroker.errors import ConfigError
from kbroker.security.certificates import Certificates
from kbroker.security.client_security import ClientSecurity
from kbroker.security.credentials import ScramCredential
from kbroker.security.jaas import jaas_options
from kbroker.security.mechanisms import PasswordClient, SaslClient, TokenValidator
from kbroker.security.principals import PrincipalRules
from kbroker.system.clock import Clock

_USER_OPTION = "user_"


class ListenerSecurity:
    def __init__(
        self, listener: Listener, config: BrokerConfig, clock: Clock, *, is_lazy: bool = False
    ) -> None:
        """Raises `ConfigError`. With `is_lazy`, the key and trust stores are loaded later."""
        self.listener = listener
        self._config, self._clock = config, clock
        self._settings = settings = self._settings_for("")
        self.certificates: Certificates | None = None
        self.session_ms: dict[str, int] = {}  # For each mechanism that is enabled.
        self.plain_users: dict[str, ScramCredential] = {}
        self.token_validator: TokenValidator | None = None
        try:
            if listener.is_tls:
                self.certificates = Certificates(settings, is_server=True, is_lazy=is_lazy)
                self.principal_rules = PrincipalRules(settings.principal_rules)
            if listener.uses_sasl:
                self._prepare_logins()
        except ConfigError as error:
            raise ConfigError(f"listener {listener.name}: {error}") from None

    @property
    def authenticates(self) -> bool:
        return self.listener.uses_sasl or self.requires_certificate

    @property
    def requires_certificate(self) -> bool:
        return self.listener.is_tls and self._settings.client_auth == "required"

    @property
    def takes_passwords(self) -> bool:
        return any(each in MECHANISMS for each in self.session_ms)

    @property
    def takes_unsecured_tokens(self) -> bool:
        return bool(self.token_validator and not self.token_validator.checks_signatures)

    def for_peers(self) -> ClientSecurity:
        """The settings with which this broker connects to the same listener of another broker."""
        listener = self.listener
        certificates = self.certificates.for_client() if self.certificates else None
        return ClientSecurity(certificates, self._own_login() if listener.uses_sasl else None)

    def _own_login(self) -> SaslClient:
        chosen = self._config.peer_mechanism.upper()
        for mechanism in (each for each in self.session_ms if chosen in ("", each)):
            is_oauth = mechanism == OAUTHBEARER
            if login := self._own_token_login() if is_oauth else self._own_password(mechanism):
                return login
        mechanism = chosen if chosen in self.session_ms else next(iter(self.session_ms))
        needed = "a username and a password"
        if mechanism == OAUTHBEARER:
            needed = f"{TOKEN_URL}, with a clientId and a clientSecret"
        raise ConfigError(
            f"brokers log in to one another on listener {self.listener.name}: give {needed} in "
            f"{self._prefix}{mechanism.lower()}.sasl.jaas.config, and name only an "
            "enabled mechanism in sasl.mechanism.inter.broker.protocol"
        )

    def _own_password(self, mechanism: str) -> SaslClient | None:
        options = jaas_options(self._settings_for(mechanism).jaas)
        if options.get("username") and options.get("password"):
            return PasswordClient(mechanism, options["username"], options["password"])
        return None

    def _own_token_login(self) -> SaslClient | None:
        from kbroker.security.oauth.client import OAuthBearerClient
        from kbroker.security.oauth.settings import TokenSource

        values = listener_values(self._config.given, self.listener.name, OAUTHBEARER)
        source = TokenSource.of(values)
        # Kafka wants an unsecured claim even on a listener that would refuse such a token.
        if source.has_endpoint or (source.unsecured_claims and self.takes_unsecured_tokens):
            return OAuthBearerClient(source, self._clock)
        return None

    def _prepare_logins(self) -> None:
        mechanisms = [each.upper() for each in self._settings.mechanisms]
        if not mechanisms or not set(mechanisms) <= set(ALL_MECHANISMS):
            known = ", ".join(ALL_MECHANISMS)
            raise ConfigError(f"sasl.enabled.mechanisms must be some of {known}")
        self.session_ms = {each: self._settings_for(each).session_ms for each in mechanisms}
        if OAUTHBEARER in mechanisms:
            from kbroker.security.oauth.extra import oauth_extra

            with oauth_extra():
                from kbroker.security.oauth.validators import new_validator
            self.token_validator = new_validator(self._settings_for(OAUTHBEARER), self._clock)
        if "PLAIN" in mechanisms:
            self.plain_users = {
                name.removeprefix(_USER_OPTION): ScramCredential.from_password(
                    MECHANISMS[0], password.encode()
                )
                for name, password in jaas_options(self._settings_for("PLAIN").jaas).items()
                if name.startswith(_USER_OPTION)
            }

    @property
    def _prefix(self) -> str:
        return f"listener.name.{self.listener.name.lower()}."

    def _settings_for(self, mechanism: str) -> ListenerSettings:
        given = self._config.given
        values = listener_values(given, self.listener.name, mechanism)
        if self.listener.uses_sasl and f"{self._prefix}ssl.client.auth" not in given:
            values.pop("ssl.client.auth", None)
        return ListenerSettings(values)
