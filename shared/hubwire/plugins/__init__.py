"""Built-in plugins, and the loading of users' own. Private: see `hubwire.__all__`."""
