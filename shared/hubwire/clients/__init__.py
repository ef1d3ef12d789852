"""The only code that opens a socket. Private: see `hubwire.__all__`."""
