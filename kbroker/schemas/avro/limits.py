"""Bounds that also hold where the avro library is not installed."""

# Converting a number to text takes quadratic time.
MAX_DECIMAL_DIGITS = 2000
