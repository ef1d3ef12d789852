from pathlib import Path
from typing import Annotated

import typer

from hubwire.cli.session import AsJson, print_json
from hubwire.model.errors import HubwireError
from hubwire.stack.template import render_template

TEMPLATE = Path("template.yaml")


def stack(
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing; fail if the template is stale.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Write template.yaml from the pipelines in layers/config.

    Example: hubwire stack && sam build && sam deploy --guided
    """
    text = render_template(Path())
    try:
        stale = not TEMPLATE.exists() or TEMPLATE.read_text(encoding="utf-8", errors="replace") != text
        if stale and not check:
            TEMPLATE.write_text(text, encoding="utf-8")
    except OSError as error:
        raise HubwireError(f"{TEMPLATE}: {error.strerror}.") from None
    if as_json:
        print_json({"template": str(TEMPLATE), "was_stale": stale})
    if stale and check:
        raise HubwireError(f"{TEMPLATE} does not match the pipeline files. Run `hubwire stack`.")
    if not as_json:
        print(f"Wrote {TEMPLATE}." if stale else f"{TEMPLATE} is up to date.")
