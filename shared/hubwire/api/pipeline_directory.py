"""Every pipeline, and how it is shown. Whatever may quote an event is for admins only."""

from collections.abc import Callable
from dataclasses import dataclass

from hubwire.api import views
from hubwire.api.access import Person
from hubwire.api.replies import RefusalError
from hubwire.config.pipeline_file import PipelineFile
from hubwire.core.names import slug
from hubwire.core.parallel import in_order
from hubwire.ops.attention import assess_pipeline
from hubwire.ops.status import OperatedPipeline, PipelineStatus

_READERS = 16


@dataclass(frozen=True)
class PipelineDirectory:
    targets: Callable[[], list[OperatedPipeline]]
    files: Callable[[], list[PipelineFile]]

    def find(self, pipeline: str) -> OperatedPipeline:
        for target in self.targets():
            if pipeline in (target.name, slug(target.name)):
                return target
        raise RefusalError(404, "There is no such pipeline.")

    def statuses(self) -> list[PipelineStatus]:
        targets = self.targets()
        # Threads only slow the local store down.
        threads = min(max((target.stores.concurrency for target in targets), default=1), _READERS)
        return list(in_order(status_of, targets, threads))


def status_of(target: OperatedPipeline) -> PipelineStatus:
    # S3 takes seconds to list 50,000 letters, and the console asks every few seconds.
    return target.status(may_estimate=target.function is not None)


def pipeline_view(status: PipelineStatus, person: Person) -> views.Pipeline:
    assessment, is_admin = assess_pipeline(status), person.role == "admin"
    return views.Pipeline(
        id=slug(status.pipeline.name),
        name=status.pipeline.name,
        health=assessment.health,
        concerns=views.concerns_of(assessment, with_details=is_admin),
        dead_letters_estimated=status.dead_letters.estimated,
        **status.to_dict() | ({} if is_admin else {"reason": None}),
    )
