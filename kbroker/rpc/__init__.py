"""All that a broker uses to reach a broker: connections, retries, a producer and fetches."""
