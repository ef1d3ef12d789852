import os

from hubwire.handlers.api import ApiHandler

# Or pydantic reads every installed package's metadata, on each cold start.
os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
handler = ApiHandler(os.environ)
