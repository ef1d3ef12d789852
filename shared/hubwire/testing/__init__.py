"""Stand-ins for the demo and the tests. Private: see `hubwire.__all__`."""
