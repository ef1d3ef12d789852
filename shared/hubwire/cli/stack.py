"""hubwire init, stack, layer and schema: the commands that write a project's files."""

from pathlib import Path
from typing import Annotated

import typer

from hubwire.cli.session import AsJson, Session, print_json
from hubwire.config.environments import DEFAULT, checked_name, environment_names
from hubwire.config.project import misspelt_variables
from hubwire.core.errors import ConfigError, HubwireError, Problem
from hubwire.stack.environments import check_sam_config, deployed_environments, template_path
from hubwire.stack.layer import build_layer
from hubwire.stack.needs import CONFIG, plugin_warnings, project_plugins
from hubwire.stack.reference import reference
from hubwire.stack.scaffold import SCHEMAS, create_project
from hubwire.stack.schemas import schemas
from hubwire.stack.template import render_template

Check = Annotated[bool, typer.Option("--check", help="Write nothing; fail if a file is stale.")]


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where the project goes.")],
    env: Annotated[
        str | None,
        typer.Option("--env", metavar="NAME", help="Start with this environment, such as staging."),
    ] = None,
) -> None:
    """Create a project, with an example pipeline and its test.

    It also gets a GitHub Actions workflow that validates, tests and deploys it.

    Example: hubwire init catalog-automation
    """
    create_project(folder, None if env is None or env == DEFAULT else checked_name(env))
    print(f"Made a project in {folder}. Its README.md has the next steps; the first is `hubwire test` there.")


def stack(session: Session, check: Check = False, as_json: AsJson = False) -> None:
    """Write template.yaml from the pipelines in layers/config.

    Each environment that samconfig.toml has gets its own template.NAME.yaml.

    Example: hubwire stack && sam build && sam deploy --guided
    """
    project = Path()
    deployed, chosen = deployed_environments(project, CONFIG), session.environment.name
    check_sam_config(project, deployed, chosen)
    # All are written even with --env, because `sam build` checks all.
    texts = {template_path(name): _template(name, named=any(deployed)) for name in deployed}
    stale = [path for path, text in texts.items() if _refresh(path, text, check=check)]
    misspelt = [warning for name in deployed if name for warning in misspelt_variables(CONFIG, name)]
    session.warn(*plugin_warnings(project), *misspelt)
    for name in environment_names(CONFIG):
        if name not in deployed:
            session.tell(
                f"{name} gets no template, and cannot be deployed: samconfig.toml has no section for it."
            )
    if as_json:
        others = {"templates": list(map(str, texts))} if any(deployed) else {}
        print_json(
            {"template": str(template_path(chosen or deployed[0])), "was_stale": bool(stale), **others}
        )
    if stale and check:
        lines = (f"{path} does not match the pipeline files. Run `hubwire stack`." for path in stale)
        raise HubwireError("\n".join(lines))
    for path in [] if as_json else texts:
        print(f"Wrote {path}." if path in stale else f"{path} is up to date.")


def _template(environment: str | None, *, named: bool) -> str:
    """If the project has `named` environments, an error says whose template it is about."""
    try:
        return render_template(Path(), environment)
    except ConfigError as error:
        if not named:
            raise
        hint = "" if environment else " It has only variables.yaml's values; delete it if no stack uses it."
        summary = Problem(str(template_path(environment)), None, "", f"cannot be written.{hint}")
        raise ConfigError(*error.problems, summary) from None


def layer(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")]) -> None:
    """Build the runtime layer. `sam build` calls this.

    Example: hubwire layer build/python
    """
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ConfigError.of("is not an empty folder.", folder)
    build_layer(Path(), folder)


def schema(
    check: Check = False,
    page: Annotated[
        Path | None,
        typer.Option("--reference", metavar="FILE", help="Also write the plugin reference there."),
    ] = None,
) -> None:
    """Write the JSON Schemas for editor completion into schemas/.

    Example: hubwire schema
    """
    plugins = project_plugins(Path())
    files = {SCHEMAS / name: text for name, text in schemas(plugins).items()}
    files |= {page: reference(plugins)} if page else {}
    stale = [str(path) for path, text in files.items() if _refresh(path, text, check=check)]
    if stale and check:
        raise HubwireError(f"{', '.join(stale)}: not as this Hubwire writes it. Run this without --check.")
    print(f"Wrote {', '.join(stale)}." if stale else "The schemas are up to date.")


def _refresh(path: Path, text: str, *, check: bool) -> bool:
    """Return whether the file was stale."""
    try:
        stale = not path.exists() or path.read_text(encoding="utf-8", errors="replace") != text
        if stale and not check:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise HubwireError(f"{path}: {error.strerror}.") from None
    return stale
