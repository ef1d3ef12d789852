"""Puts the sync API and the console together."""

from collections.abc import Callable
from functools import cache, lru_cache

from hubwire.api.access import Gate, Oidc
from hubwire.api.directory import SyncDirectory
from hubwire.api.letters import LetterRoutes
from hubwire.api.overview import OverviewRoutes
from hubwire.api.pipeline_directory import PipelineDirectory
from hubwire.api.pipelines import PipelineRoutes
from hubwire.api.probes import Probes
from hubwire.api.saving import Saving
from hubwire.api.site import Site
from hubwire.api.syncs import SyncRoutes
from hubwire.clients.oidc import Issuer
from hubwire.config.pipeline_file import PipelineFile
from hubwire.config.project import load_all, load_usable, pipeline_paths, sync_paths
from hubwire.config.sync_file import SyncFile
from hubwire.core.errors import ConfigError, Problem
from hubwire.core.names import slug
from hubwire.core.settings import http_url, secure_url
from hubwire.handlers.operating import CheckedProject, targets_in_stack
from hubwire.handlers.sync import definitions
from hubwire.handlers.wiring import Wiring

_OUTPUTS_CACHE_SECONDS = 60


def build_site(wiring: Wiring, local_token: str | None) -> Site:
    def sync_files() -> tuple[list[SyncFile], list[Problem]]:
        return load_all(SyncFile, sync_paths(wiring.environment.config_dir), wiring.variables)

    # A function's files never change; a developer's do.
    loaded = cache(sync_files) if wiring.environment.function_name else sync_files
    directory = SyncDirectory(
        definitions(wiring),
        lambda: {slug(file.name): file for file in loaded()[0]},
        lambda: loaded()[1],
        _address(wiring, "HUBWIRE_CATALOG_URL", http_url),
        wiring.clock,
    )
    pipelines = _pipelines(wiring)
    for_syncs = [SyncRoutes(directory), Saving(directory), Probes(directory.definitions, wiring.clock)]
    for_pipelines = [OverviewRoutes(pipelines, directory), PipelineRoutes(pipelines), LetterRoutes(pipelines)]
    return Site(Gate(_oidc(wiring), local_token), directory, [*for_syncs, *for_pipelines])


def _oidc(wiring: Wiring) -> Oidc | None:
    get = wiring.environment.get
    if (issuer := _address(wiring, "HUBWIRE_OIDC_ISSUER", secure_url)) is None:
        return None
    if (client_id := get("HUBWIRE_OIDC_CLIENT_ID")) is None:
        raise ConfigError.of("HUBWIRE_OIDC_ISSUER needs HUBWIRE_OIDC_CLIENT_ID.")
    return Oidc(
        Issuer(issuer, wiring.clock),
        client_id,
        wiring.environment.listed("HUBWIRE_OIDC_AUDIENCE"),
        get("HUBWIRE_OIDC_SCOPE") or "openid profile email",
        get("HUBWIRE_OIDC_GROUPS_CLAIM") or "groups",
        get("HUBWIRE_ADMIN_GROUP") or "hubwire-admins",
        get("HUBWIRE_MEMBER_GROUP") or "hubwire-members",
    )


def _address(wiring: Wiring, name: str, check: Callable[[str], str]) -> str | None:
    try:
        return (text := wiring.environment.get(name)) and check(text)
    except ValueError as error:
        raise ConfigError.of(f"{name} {error}.") from None


def _pipelines(wiring: Wiring) -> PipelineDirectory:
    environment, clock = wiring.environment, wiring.clock
    stack = environment.get("HUBWIRE_STACK")
    if not (stack and environment.aws_sync_stores):
        project = CheckedProject(wiring)
        return PipelineDirectory(project.targets, project.files)
    # A deployed file was checked when the template was written, and no user's plugin runs in this function.
    cached = lru_cache(1)(lambda _: targets_in_stack(clock, stack, None))
    return PipelineDirectory(
        lambda: cached(clock.monotonic() // _OUTPUTS_CACHE_SECONDS),
        cache(lambda: load_usable(PipelineFile, pipeline_paths(environment.config_dir), wiring.variables)),
    )
