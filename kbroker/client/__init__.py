"""The client library on top of `rpc`: admin calls, a producer and a consumer, for any Kafka."""
