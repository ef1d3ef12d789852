"""The only code that imports DataHub's SDK. Private: see `hubwire.__all__`."""

import os

# The SDK reads this when it is imported, and otherwise reports each run to its makers.
os.environ["DATAHUB_TELEMETRY_ENABLED"] = "false"
