"""The last hour of throughput and lag, which each node with HTTP keeps for the whole cluster."""
