import os

from hubwire.handlers.pipeline import PipelineHandler

# Or pydantic reads every installed package's metadata, on each cold start.
os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
handler = PipelineHandler(os.environ)
