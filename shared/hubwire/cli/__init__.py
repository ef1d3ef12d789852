"""The hubwire command. Private: see `hubwire.__all__`."""
