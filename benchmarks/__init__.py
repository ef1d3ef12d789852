"""Hubwire beside acryl-datahub-actions, on the same seeded records. docs/performance.md has the method."""
