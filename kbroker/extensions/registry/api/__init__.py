"""The handlers of Confluent's REST API, a module for each resource."""
