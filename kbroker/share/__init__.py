"""The records of share groups, at their partitions' leaders."""
