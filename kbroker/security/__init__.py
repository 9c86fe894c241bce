"""Who a client is and what it may do: certificates, logins, ACLs and quotas."""
