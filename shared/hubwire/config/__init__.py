"""YAML files to checked settings, with errors that name file and line. Private: see `hubwire.__all__`."""
