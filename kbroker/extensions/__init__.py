"""What Kafka's core does not have. The core imports none of it."""
