"""Authentication and authorization: TLS certificates, SASL, ACLs and quotas."""
