"""Queues, state and blobs, each in an AWS and a local form. Private: see `hubwire.__all__`."""
