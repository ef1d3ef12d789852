"""Writes to DataHub that never undo a person's edit. Private: see `hubwire.__all__`."""
