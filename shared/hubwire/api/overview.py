"""All that the console's first page shows, in one request."""

from dataclasses import dataclass

from hubwire.api import views
from hubwire.api.access import Person
from hubwire.api.directory import SyncDirectory
from hubwire.api.operations import operation
from hubwire.api.pipeline_directory import PipelineDirectory, pipeline_view
from hubwire.core.names import slug
from hubwire.ops.attention import assess_pipeline, assess_unreadable_syncs, needing_attention


@dataclass(frozen=True)
class OverviewRoutes:
    pipelines: PipelineDirectory
    syncs: SyncDirectory

    @operation("GET", "/overview", "member")
    def read_overview(self, person: Person) -> views.Overview:
        """List what needs attention, worst first, and every pipeline and sync."""
        statuses, syncs = self.pipelines.statuses(), self.syncs.with_states()
        unreadable = assess_unreadable_syncs(self.syncs.problems())
        assessments = [*map(assess_pipeline, statuses), *(self.syncs.assess(*sync) for sync in syncs)]
        attention = [
            views.Attention(
                type=assessment.type,
                id=None if assessment in unreadable else slug(assessment.name),
                name=assessment.name,
                health=assessment.health,
                # A member may read a sync's runs, and so why they failed.
                concerns=views.concerns_of(
                    assessment,
                    with_details=person.role == "admin"
                    or (assessment.type == "sync" and assessment not in unreadable),
                ),
            )
            for assessment in needing_attention([*assessments, *unreadable])
        ]
        return views.Overview(
            attention=attention,
            pipelines=[pipeline_view(status, person) for status in statuses],
            syncs=[self.syncs.summary(*sync) for sync in syncs],
        )
