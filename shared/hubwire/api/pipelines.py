"""Reading, pausing and resuming a pipeline."""

from dataclasses import dataclass
from typing import Any

from hubwire.api import bodies, views
from hubwire.api.access import Person
from hubwire.api.operations import operation
from hubwire.api.outline import steps_of
from hubwire.api.pipeline_directory import PipelineDirectory, pipeline_view, status_of
from hubwire.api.replies import RefusalError
from hubwire.core.errors import ConfigError, UnavailableError
from hubwire.core.outcome import Outcome
from hubwire.ops.alert_export import described, open_alerts, with_entities
from hubwire.ops.outcomes import STEPS, outcomes_over_time
from hubwire.pipeline.alerts.machine import FIRING
from hubwire.pipeline.alerts.store import AlertStore
from hubwire.pipeline.scores import read_scores


@dataclass(frozen=True)
class PipelineRoutes:
    directory: PipelineDirectory

    @operation("GET", "/pipelines", "member")
    def list_pipelines(self, person: Person) -> views.Pipelines:
        """List the pipelines, each with its state, lag and queues."""
        statuses = self.directory.statuses()
        return views.Pipelines(pipelines=[pipeline_view(status, person) for status in statuses])

    @operation("GET", "/pipelines/{pipeline}", "member")
    def read_pipeline(self, person: Person, pipeline: str) -> views.PipelineDetail:
        """Read a pipeline's state and steps, why its events are parked, and a policy's scores."""
        target = self.directory.find(pipeline)
        status = status_of(target)
        file = next((file for file in self.directory.files() if file.name == target.name), None)
        steps = list(steps_of(file)) if file else []
        scans = any(step.kind == "source" and step.type == "search" for step in steps)
        more = {
            "file": file and str(file.path.absolute().relative_to(file.root)),
            "policy": scans and any(step.kind == "alert" for step in steps),
            "steps": steps,
            "parked_causes": [
                cause._asdict() | {"error_message": cause.message if person.role == "admin" else None}
                for cause in status.parked_causes
            ],
            "scores": [score._asdict() for score in read_scores(target.stores.state, target.name)],
        }
        return views.PipelineDetail.model_validate(vars(pipeline_view(status, person)) | more)

    @operation("GET", "/pipelines/{pipeline}/outcomes", "member")
    def read_outcomes(self, pipeline: str, query: bodies.OutcomesQuery) -> views.Outcomes:
        """Count a pipeline's outcomes over time.

        A parked event is counted again when it ends, and on a stack also at each try that leaves it parked.
        """
        points = [
            {"time": time, **{outcome.value: counts[outcome] for outcome in Outcome}}
            for time, counts in outcomes_over_time(self.directory.find(pipeline), query.period).items()
        ]
        return views.Outcomes.model_validate({"step_seconds": STEPS[query.period][0], "points": points})

    @operation("GET", "/pipelines/{pipeline}/alerts", "member")
    def list_alerts(self, person: Person, pipeline: str, query: bodies.PageQuery) -> views.Alerts:
        """List the alerts that are firing or pending."""
        target = self.directory.find(pipeline)
        store, now = AlertStore(target.stores.state, target.name), target.clock.now()
        entries = open_alerts(store)
        page = entries[query.offset : query.offset + bodies.PAGE] if person.role == "admin" else []
        rows = with_entities(store, (described(target.name, entry, now) for entry in page))
        firing = sum(entry["state"] == FIRING for entry in entries)
        return views.Alerts(
            firing=firing, pending=len(entries) - firing, total=len(entries), alerts=list(map(_alert, rows))
        )

    @operation("POST", "/pipelines/{pipeline}/pause", "admin")
    def pause_pipeline(self, person: Person, pipeline: str) -> views.Pipeline:
        """Take no more events until it is resumed. They wait at the source, within its retention."""
        target = self.directory.find(pipeline)
        # First, because the pause holds even if a mapping then cannot be switched.
        person.audit("pause", target.name)
        try:
            target.pause()
        except UnavailableError as error:
            raise RefusalError(503, f"{target.name} is not fully paused. Try again. {error}") from None
        return pipeline_view(status_of(target), person)

    @operation("POST", "/pipelines/{pipeline}/resume", "admin", refusals=(409,))
    def resume_pipeline(self, person: Person, pipeline: str, body: bodies.Resume) -> views.Pipeline:
        """Continue after a pause or a stop.

        It is refused while the backstop holds batches of the pipeline, which have to go first.
        """
        target = self.directory.find(pipeline)
        try:
            target.check_resumable(skip=body.skip)
        except ConfigError as error:
            raise RefusalError(409, str(error)) from None
        # Replaying them can take minutes, and would need the right to invoke the function.
        if target.backstop and target.backstop.count():
            message = (
                f"The backstop holds batches of {target.name}, which have to go first. `hubwire resume` "
                "delivers them in order. Or redrive its dead letters here, and then resume."
            )
            raise RefusalError(409, message)
        person.audit("resume", target.name, skip=body.skip)
        target.control.resume(skip=body.skip)
        if target.function:
            try:
                target.function.set_enabled(True)
            except UnavailableError as error:
                # Lambda refuses while it is still switching a mapping off, as it is just after a pause.
                target.control.pause(target.clock.now())
                raise RefusalError(503, f"{target.name} stays paused. Try again. {error}") from None
        return pipeline_view(status_of(target), person)


def _alert(row: dict[str, Any]) -> views.Alert:
    """A user's transformer may have put anything into the entity's fields."""
    urn, name, link = (None if row[key] is None else str(row[key]) for key in ("urn", "name", "link"))
    shown = {
        "urn": urn,
        "name": name,
        "link": link if link and link.startswith(("https://", "http://")) else None,
        "owners": [str(owner["name"] or owner["urn"]) for owner in row["owners"]],
    }
    return views.Alert.model_validate(row | shown)
