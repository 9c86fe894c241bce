"""Consumer groups of the KIP-848 protocol, in which the broker assigns the partitions."""
