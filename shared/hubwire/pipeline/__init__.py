"""The engine: select, order, retry and settle one batch. Private: see `hubwire.__all__`."""
