"""Pipeline files to the SAM template. Private: see `hubwire.__all__`."""
