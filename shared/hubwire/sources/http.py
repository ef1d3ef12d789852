"""The `http` source: CloudEvents that the api function accepts and queues in the pipeline's inbox."""

from hubwire.config.http_source import HttpSource
from hubwire.core.event import CLOUD_EVENT
from hubwire.pipeline.source import EventSource, SourceNeeds
from hubwire.sources.inbox import handle_inbox_event, read_inbox


class HttpEventSource(EventSource):
    Config = HttpSource
    needs = SourceNeeds(inbox=True, endpoint=True)
    event_types = {CLOUD_EVENT}
    handle = staticmethod(handle_inbox_event)
    read = staticmethod(read_inbox)

    def explain_missing(self, wanted: set[str]) -> str:
        return f"an `http` source gives only {CLOUD_EVENT}. DataHub's events need `source: {{type: kafka}}`."
