"""hubwire doctor."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from hubwire.cli.session import Session, print_json, print_text
from hubwire.cli.targets import CommonOptions
from hubwire.clients.secrets import AwsSecrets
from hubwire.config.file import ConfigFile
from hubwire.config.pipeline_file import PipelineFile
from hubwire.config.project import is_recipe, load_all, pipeline_paths, sync_paths
from hubwire.config.sync_file import SyncFile
from hubwire.core.errors import ConfigError
from hubwire.core.names import suggest
from hubwire.ops.doctor import Diagnosis, Finding
from hubwire.stack.needs import logical_name


def doctor(
    names: Annotated[
        list[str] | None, typer.Argument(help="Pipelines or syncs, or their files. Default: all.")
    ] = None,
    timeout: Annotated[float, typer.Option(min=0.1, help="Seconds to wait for Kafka.")] = 10,
    *,
    options: CommonOptions,
) -> None:
    """Check secrets and connections, as this machine sees them.

    It covers variables, secrets, Kafka, topics, the registry, DataHub and its Events API.
    With --stack, it uses the stack's parameters and secrets, and checks each mapping too.

    Example: hubwire doctor pii_alerts --stack hubwire
    """
    session, wiring = options.session, options.session.wiring
    files, findings = _files(session, names or [])
    deployment, secrets = options.deployment(), AwsSecrets(options.aws, session.clock)
    environ = session.environment.values
    for file in files:
        checked = file.with_variables(secrets=secrets)
        if deployment:
            suffix = "SyncSecret" if isinstance(file, SyncFile) else "Secret"
            checked = deployment.as_deployed(file, logical_name(file) + suffix)
        findings += Diagnosis(
            checked, deployment, environ, wiring.aws, session.clock, timeout, wiring.state_to_read
        ).run()
    if options.as_json:
        print_json(list(map(asdict, findings)))
    for finding in [] if options.as_json else findings:
        fix = finding.mend and f"To mend: {finding.mend}"
        lines = "\n    ".join(filter(None, [*finding.message.splitlines(), fix]))
        verdict = "FAILED" if not finding.ok else "ok" if finding.seen else "unseen"
        print_text(f"{verdict:6} {finding.name}, {finding.check}: {lines}")
    if not all(finding.ok for finding in findings):
        raise typer.Exit(1)


def _files(session: Session, names: list[str]) -> tuple[list[ConfigFile], list[Finding]]:
    folder, variables = session.environment.config_dir, session.wiring.variables
    pipelines, problems = load_all(PipelineFile, pipeline_paths(folder) if folder.is_dir() else [], variables)
    syncs, sync_problems = load_all(SyncFile, sync_paths(folder), variables)
    problems += sync_problems
    known: list[PipelineFile | SyncFile] = [*pipelines, *syncs]
    if not names:
        if not (known or problems):
            raise ConfigError.of("holds no pipeline and no sync.", folder)
        broken = [
            Finding(problem.file, "file", False, str(problem), "Mend the file.") for problem in problems
        ]
        return [file for file in known if file.enabled], broken
    chosen: list[ConfigFile] = []
    for name in names:
        named = [file for file in known if file.name == name]
        if not named and not (path := Path(name)).is_file():
            hint = suggest(name, [file.name for file in known])
            raise ConfigError.of(f"There is no pipeline or sync {name}. {hint}")
        chosen += named or [(SyncFile if is_recipe(path) else PipelineFile).load(path, variables)]
    return chosen, []
