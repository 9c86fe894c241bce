"""Groups of the classic protocol, which rebalance through JoinGroup and SyncGroup."""
