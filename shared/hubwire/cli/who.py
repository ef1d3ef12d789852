"""hubwire who."""

from dataclasses import asdict
from typing import Annotated

import typer

from hubwire.catalog.facts import is_member
from hubwire.catalog.provenance import Provenance, who_wrote
from hubwire.catalog.view import existence_aspects
from hubwire.cli.session import Session, print_json, print_table
from hubwire.cli.targets import CommonOptions
from hubwire.clients.datahub import DataHubClient
from hubwire.config.datahub import DataHubSettings
from hubwire.config.pipeline_file import PipelineFile
from hubwire.config.project import load_usable, pipeline_paths, sync_paths
from hubwire.config.sync_file import SyncFile
from hubwire.core.errors import ConfigError, HubwireError
from hubwire.core.mismatch import shown
from hubwire.core.names import suggest
from hubwire.plugins.services import PluginServices
from hubwire.stores.aws import DynamoState
from hubwire.stores.base import State

_LONGEST_VALUE = 60


def who(
    urn: Annotated[str, typer.Argument(help="An entity's URN, in quotes.")],
    via: Annotated[
        str | None, typer.Option(metavar="NAME", help="The pipeline or sync whose DataHub to ask.")
    ] = None,
    *,
    options: CommonOptions,
) -> None:
    """Show who wrote each value of an entity, and what people removed.

    Example: hubwire who 'urn:li:container:sales' --stack hubwire
    """
    if not urn.startswith("urn:li:") or not all(urn.split(":", 3)[2:]) or urn.count(":") < 3:
        raise ConfigError.of(f"{urn} is not a URN. One looks like urn:li:container:sales.")
    session = options.session
    folder, variables = session.environment.config_dir, session.wiring.variables
    pipelines = load_usable(PipelineFile, pipeline_paths(folder) if folder.is_dir() else [], variables)
    datahub = _datahub(session, [*pipelines, *load_usable(SyncFile, sync_paths(folder), variables)], via)
    state: State
    if options.stack:
        state = DynamoState(options.aws, options.outputs["StateTable"], session.clock)
    else:
        state = session.wiring.state_to_read("")
    values = who_wrote(datahub, state, urn, [file.name for file in pipelines])
    if not values and not datahub.read({urn: existence_aspects(urn)}):
        raise HubwireError(f"DataHub has nothing for {urn}.")
    if options.as_json:
        print_json([asdict(value) for value in values])
        return
    print_table(["ASPECT", "VALUE", "WHO"], [[row.aspect, _value(row), _writers(row)] for row in values])
    if not options.stack and not any(value.writers or value.removed for value in values):
        session.tell("The local store has no record of it. For deployed pipelines and syncs, add --stack.")


def _datahub(session: Session, files: list[PipelineFile | SyncFile], via: str | None) -> DataHubClient:
    """The DataHub that the project's files name, or else the environment's."""
    connected = [file for file in files if PluginServices(file).has_datahub]
    if via and via not in (names := [file.name for file in connected]):
        raise ConfigError.of(f"No pipeline or sync named {via} connects to DataHub. {suggest(via, names)}")
    by_server: dict[str, tuple[str, DataHubClient]] = {}
    errors = []
    for file in connected:
        if file.name == via or (not via and file.enabled):
            try:
                client = PluginServices(file).datahub_client()
                by_server.setdefault(client.server, (file.name, client))
            except ConfigError as error:
                # A file's variables may be set only in the deployment, and one usable file is enough.
                errors.append(error)
    if len(by_server) > 1:
        choices = " or ".join(f"--via {name}" for name, _ in by_server.values())
        raise ConfigError.of(f"The project names more than one DataHub. Add {choices}.")
    if by_server:
        return by_server.popitem()[1][1]
    if not via and (server := session.environment.get("DATAHUB_GMS_URL")):
        settings = DataHubSettings(server=server, token=session.environment.get("DATAHUB_GMS_TOKEN"))
        return DataHubClient(settings, lambda name: name)
    message = "No pipeline or sync names a DataHub. Set DATAHUB_GMS_URL and DATAHUB_GMS_TOKEN."
    raise errors[0] if errors else ConfigError.of(message)


def _value(row: Provenance) -> str:
    if not row.path:
        return "(the whole aspect)"
    place = " ".join(row.path)
    if row.value is None or (is_member(row.aspect, row.path) and isinstance(row.value, dict)):
        return place
    if row.value == row.path[-1]:
        return place
    return f"{place}: {shown(row.value, _LONGEST_VALUE)}"


def _writers(row: Provenance) -> str:
    if row.removed:
        return "removed by a person"
    return ", ".join(name.replace(":", " ", 1) for name in row.writers) or "a person or another tool"
