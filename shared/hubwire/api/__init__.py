"""The HTTP routes and the console's files. Private: see `hubwire.__all__`."""
