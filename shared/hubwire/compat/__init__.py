"""The only code that imports DataHub's SDK. Private: see `hubwire.__all__`."""
