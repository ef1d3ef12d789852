import os

from hubwire.handlers.sync import SyncHandler

# Or pydantic reads every installed package's metadata, on each cold start.
os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
handler = SyncHandler(os.environ)
