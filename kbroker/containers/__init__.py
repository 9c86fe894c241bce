"""Reads the environment as the images apache/kafka, confluentinc/cp-kafka and bitnami/kafka do."""
