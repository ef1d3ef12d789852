"""Creates a user's project, for `hubwire init`."""

from pathlib import Path

from hubwire.config import samconfig
from hubwire.config.environments import DEFAULT
from hubwire.core.errors import ConfigError, HubwireError
from hubwire.stack.environments import sam_sections, template_path
from hubwire.stack.needs import CONFIG
from hubwire.stack.schemas import schemas
from hubwire.stack.shipped import SHIPPED
from hubwire.stack.template import render_template

SCHEMAS = Path("schemas")
WORKFLOW = Path(".github/workflows/hubwire.yml")
_COPIED = (
    "samconfig.toml",
    "functions/*/app.py",
    "functions/*/Makefile",
    "events/*.json",
    "layers/runtime/ex*.txt",
    "layers/config/variables.yaml",
    "layers/config/pipelines/pii*.yaml",
)
_WRITTEN = {
    ".gitignore": "__pycache__/\n/.aws-sam/\n/.hubwire/\n/.venv/\n",
    "layers/runtime/Makefile": """\
# SAM runs this at the project's root, with the `hubwire` on the PATH or in .venv.
HUBWIRE ?= $(or $(shell command -v hubwire),$(wildcard .venv/bin/hubwire),$(error Put hubwire on the PATH))

build-RuntimeLayer:
\t"$(HUBWIRE)" stack --check
\t"$(HUBWIRE)" layer "$(ARTIFACTS_DIR)/python"
""",
    "README.md": """\
# Hubwire pipelines

Pipelines and their tests are in `layers/config/pipelines/`, syncs go into `layers/config/syncs/`, and your
own Python into `layers/config/plugins/`, with its packages in `layers/runtime/extra-requirements.txt`.

```sh
hubwire validate
hubwire test
hubwire run pii_alerts --events events/msk-pii-tag.json --dry-run --explain
hubwire doctor
hubwire stack && sam build{config_env} && sam deploy --guided{config_env}
```

The layer is built from the Hubwire that is installed.
After an upgrade, run `hubwire stack` and `hubwire schema`.

`.github/workflows/hubwire.yml` checks pull requests and deploys `main`; its first lines say what to set up.
To add an environment, create `layers/config/variables.NAME.yaml` and run `hubwire stack --env NAME`.
""",
}


def create_project(folder: Path, environment: str | None = None) -> None:
    """Write a new project without overwriting any file. An existing README.md or .gitignore is kept."""
    copied = [path for pattern in _COPIED for path in SHIPPED.glob(pattern)]
    files = {path.relative_to(SHIPPED): path.read_text("utf-8") for path in copied}
    config_env = f" --config-env {environment}" if environment else ""
    files |= {
        Path(name): text.replace("{config_env}", config_env)
        for name, text in _WRITTEN.items()
        if "/" in name or not (folder / name).exists()
    }
    workflow = Path(__file__).with_name("workflow.yml").read_text("utf-8")
    files[WORKFLOW] = workflow.replace(f'["{DEFAULT}"]', f'["{environment or DEFAULT}"]')
    if environment:
        files[Path(samconfig.FILE_NAME)] = f"version = 0.1\n\n{sam_sections(environment)}"
        comment = f"# Values for {environment}, which replace those of variables.yaml. No secret goes here.\n"
        files[CONFIG / f"variables.{environment}.yaml"] = comment
    template = template_path(environment)
    files |= {SCHEMAS / name: text for name, text in schemas().items()}
    if taken := sorted(str(name) for name in (*files, template) if (folder / name).exists()):
        raise ConfigError.of(f"already has {', '.join(taken[:3])}. Choose another folder.", folder)
    try:
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, "utf-8")
        (folder / template).write_text(render_template(folder, environment), "utf-8")
    except OSError as error:
        raise HubwireError(f"{error.filename}: {error.strerror}.") from None
