import os

from hubwire.handlers.pipeline import PipelineHandler

handler = PipelineHandler(os.environ)
