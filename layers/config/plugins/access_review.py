"""An example plugin: turns the tagging of an asset into an event of a new type. See docs/plugins.md."""

from hubwire import Event, Services, StrictModel


class AccessReview:
    produces = ["AccessReviewRequested_v1"]

    class Config(StrictModel):
        team: str

    def __init__(self, config: Config, services: Services) -> None:
        self._team = config.team

    def transform(self, event: Event) -> Event | None:
        if event.body.get("category") != "TAG":
            return None
        review = {"asset": event.body["entityUrn"], "tag": event.body.get("modifier"), "team": self._team}
        return event.replace(event_type="AccessReviewRequested_v1", body=review)
