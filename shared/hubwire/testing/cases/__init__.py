"""`hubwire test`: a pipeline's cases, run offline. Private: see `hubwire.__all__`."""
