"""A seeded simulation of Lambda, Kafka and a destination around the real engine and the local stores."""
