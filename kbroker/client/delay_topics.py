"""What clients know of delay topics."""

# With a delay topic's name, this is the group whose offsets record what has been delivered.
DELAY_PREFIX = "__delay-"
