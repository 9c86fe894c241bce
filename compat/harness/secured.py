"""Brokers with TLS, SASL and ACLs, and what their clients need."""

from tests.support.certificates import Authority
from tests.support.secured import settings_for, tls_settings


def secured_settings(folder):
    """Returns them with the authority that clients must trust. The super user is `admin`."""
    authority = Authority(folder)
    return settings_for("SASL_SSL") | tls_settings(authority), authority
