"""A Kafka record or a file's entry to an event. Private: see `hubwire.__all__`."""
