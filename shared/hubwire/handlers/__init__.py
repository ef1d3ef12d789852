"""Lambda entry points, and the wiring that the command line shares. Private: see `hubwire.__all__`."""
