"""hubwire scan: asks a pipeline on the `search` source to scan now."""

from typing import Annotated

import typer

from hubwire.cli.targets import CommonOptions, PipelineName
from hubwire.core.errors import ConfigError
from hubwire.jobs.poll_state import poll_soon
from hubwire.sources.search.state import ScanStore


def scan(
    pipeline: PipelineName,
    accept_fewer: Annotated[
        bool, typer.Option("--accept-fewer", help="Believe this scan, however few entities it finds.")
    ] = False,
    *,
    options: CommonOptions,
) -> None:
    """Ask a policy to scan the catalog now, and not at its next time.

    Example: hubwire scan production_has_owners --stack hubwire
    """
    (target,) = options.targets(pipeline)
    if not target.enabled:
        raise ConfigError.of(
            f"{target.name} was deployed with `enabled: false`. Change its file, and deploy."
        )
    if why := target.control.read().why_halted:
        raise ConfigError.of(f"{target.name} was {why} Run `hubwire resume` first.")
    store = ScanStore(target.stores.state, target.name)
    if store.read().since is None:
        raise ConfigError.of(
            f"{target.name} has no `search` source, or has never run. A deployed one runs within two minutes "
            "of its deployment (name it with --stack), and `hubwire run` scans from here."
        )
    store.ask(accept_fewer=accept_fewer)
    poll_soon(target.stores, target.name, options.session.clock.now())
    options.conclude(target.name, "asked")
    when = "within a minute, or after the one that is running" if target.function else "with `hubwire run`"
    options.session.tell(f"The scan begins {when}.")
