"""Finds pipelines: a deployed stack's through its outputs, or this machine's."""

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from hubwire.clients.aws import Aws, AwsError
from hubwire.clients.mappings import Function
from hubwire.clients.metrics import PipelineMetrics
from hubwire.config.pipeline_file import PipelineFile
from hubwire.config.project import load_all, load_usable, pipeline_paths
from hubwire.core import jsonio
from hubwire.core.deadline import Clock
from hubwire.core.errors import ConfigError, Problem
from hubwire.core.names import OUTPUT_SUFFIX
from hubwire.handlers.wiring import Wiring
from hubwire.ops.status import OperatedPipeline
from hubwire.pipeline.plan import plan_files
from hubwire.stores.aws import S3Blobs, aws_stores
from hubwire.stores.backstop import Backstop
from hubwire.stores.local import Database

_LONGEST_INVOCATION = 900
_MANAGING_ATTEMPTS = 4
"""Lambda throttles an account's management calls, and the overview makes one for each pipeline at once."""


def describe_stack(aws: Aws, stack: str) -> tuple[dict[str, str], dict[str, str]]:
    """Return the stack's parameters and its outputs."""
    try:
        described = aws.call("cloudformation", "describe_stacks", StackName=stack)["Stacks"][0]
    except AwsError as error:
        if error.code == "ValidationError":
            raise ConfigError.of(f"There is no stack {stack} in this account and region.") from None
        raise
    outputs = {output["OutputKey"]: output["OutputValue"] for output in described.get("Outputs", [])}
    if "BackstopBucket" not in outputs:
        raise ConfigError.of(f"{stack} is not a Hubwire stack, or has not finished deploying.")
    parameters = described.get("Parameters", [])
    return {entry["ParameterKey"]: entry.get("ParameterValue", "") for entry in parameters}, outputs


def targets_in_stack(clock: Clock, stack: str, region: str | None) -> list[OperatedPipeline]:
    aws = Aws(region=region)
    _, outputs = describe_stack(aws, stack)
    for_managing = Aws(region=region, attempts=_MANAGING_ATTEMPTS)
    for_invoking = Aws(region=region, read_timeout=_LONGEST_INVOCATION)
    pipelines = [jsonio.loads(value) for key, value in outputs.items() if key.endswith(OUTPUT_SUFFIX)]
    owners: dict[str, str] = {}
    stores = partial(aws_stores, aws, clock, table=outputs["StateTable"], bucket=outputs["Bucket"])
    backstop = S3Blobs(aws, outputs["BackstopBucket"])
    return [
        OperatedPipeline(
            pipeline["name"],
            stores(retry_url=pipeline["retry_url"], dead_url=pipeline["dead_url"]),
            Function(for_managing, pipeline["function"], for_invoking),
            Backstop(backstop, pipeline["function"], owners, tuple(pipeline.get("keep_fields", ()))),
            pipeline["enabled"],
            clock,
            PipelineMetrics(aws, stack, pipeline["name"]),
        )
        for pipeline in sorted(pipelines, key=lambda pipeline: pipeline["name"])
    ]


def targets_here(wiring: Wiring, pipeline: str | None = None) -> list[OperatedPipeline]:
    environment = wiring.environment
    if environment.aws_stores:
        # The queues belong to one pipeline, which HUBWIRE_PIPELINE or the caller has to name.
        if name := environment.get("HUBWIRE_PIPELINE") or pipeline:
            return [OperatedPipeline(name, wiring.stores(name), clock=wiring.clock)]
        raise ConfigError.of(
            "The environment names stores in AWS. Set HUBWIRE_PIPELINE to say whose they are."
        )
    return _local_targets(wiring, load_usable(PipelineFile, _paths(wiring), wiring.variables), {})


class CheckedProject:
    """This machine's pipelines, each with its file's problems. A change to a file has it checked again."""

    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._check = lru_cache(1)(lambda _: self._check_files())

    def files(self) -> list[PipelineFile]:
        return self._check(self._fingerprint())[0]

    def targets(self, pipeline: str | None = None) -> list[OperatedPipeline]:
        if self._wiring.environment.aws_stores:
            return targets_here(self._wiring, pipeline)
        return _local_targets(self._wiring, *self._check(self._fingerprint()))

    def _check_files(self) -> tuple[list[PipelineFile], dict[str, list[Problem]]]:
        # Whoever looks at a pipeline need not have the secrets that running it takes.
        paths, variables = _paths(self._wiring), replace(self._wiring.variables, allow_unset=True)
        files, _ = load_all(PipelineFile, paths, variables)
        names = {str(file.path): file.name for file in files}
        problems: dict[str, list[Problem]] = {}
        for problem in plan_files(paths, variables)[1]:
            # A file whose `name` cannot be read goes by its own.
            problems.setdefault(names.get(problem.file, Path(problem.file).stem), []).append(problem)
        return files, problems

    def _fingerprint(self) -> tuple[tuple[Path, int, int], ...]:
        root = self._wiring.environment.config_dir
        paths = [*_paths(self._wiring), *root.glob("variables.*"), *root.glob("plugins/**/*.py")]
        entries = []
        for path in paths:
            # An editor may be replacing it.
            with suppress(FileNotFoundError):
                entries.append((path, (stat := path.stat()).st_mtime_ns, stat.st_size))
        return tuple(entries)


def _paths(wiring: Wiring) -> list[Path]:
    folder = wiring.environment.config_dir
    return pipeline_paths(folder) if folder.is_dir() else []


def _local_targets(
    wiring: Wiring, files: list[PipelineFile], problems: dict[str, list[Problem]]
) -> list[OperatedPipeline]:
    enabled = {file.name: file.enabled for file in files}
    names = Database(wiring.environment.home, wiring.clock).pipelines() | enabled.keys() | problems.keys()
    return [
        OperatedPipeline(
            name,
            wiring.stores(name),
            enabled=enabled.get(name, True),
            clock=wiring.clock,
            problems=tuple(problems.get(name, ())),
        )
        for name in sorted(names)
    ]
