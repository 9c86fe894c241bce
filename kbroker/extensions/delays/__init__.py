"""Delayed delivery, at the leaders of a delay topic's partitions."""
