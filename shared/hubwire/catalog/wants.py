"""Who writes to the catalog, and the ways to say what they want there."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hubwire.catalog.facts import Facts, Path, source_of
from hubwire.core.aspects import Proposal, Stored
from hubwire.core.names import slug

RELEASE: Any = object()
"""As a fact's value in a Goal: the writer does not give this fact, and takes it back if it did."""

PIPELINE = "pipeline:"
MIRROR = "mirror:"
PARTIAL = "partial"
"""As a Claim's `sent`: another Claim of this writer is still to come."""


@dataclass(frozen=True)
class Author:
    name: str
    """`pipeline:NAME`, `pipeline:NAME/ACTION`, `sync:NAME` or `mirror:NAME`."""
    source: str | None = None
    """What its facts are attributed to in DataHub."""
    marks: Callable[[Any], bool] | None = None
    """Recognises this writer's facts in DataHub, for example by their attribution."""
    adopts: Callable[[Stored], bool] | None = None
    """Whether it takes over an aspect's unmarked facts when it first writes that aspect."""
    journal: str | None = None
    """The pipeline whose old journal holds what it wrote before there were records."""

    @classmethod
    def pipeline(cls, name: str, action: str | None = None) -> "Author":
        """Each entry of `actions:` is a separate author, so that one cannot remove another's values."""
        suffix, journal = (f"/{action}", None) if action else ("", name)
        source = f"urn:li:dataHubAction:{slug(name)}{suffix}"
        return cls(PIPELINE + name + suffix, source, lambda fact: source_of(fact) == source, journal=journal)

    @classmethod
    def sync(
        cls, name: str, source_type: str, pipeline_name: str | None = None, run_id: str | None = None
    ) -> "Author":
        """It adopts what `datahub ingest` wrote last for a recipe with these settings."""
        # Unless the recipe sets one, a run's id is the source's type and the time.
        own_runs = re.compile(re.escape(run_id) + "$" if run_id else re.escape(source_type) + r"-\d{4}")

        def wrote_last(stored: Stored) -> bool:
            # DataHub keeps the pipeline's name when a person edits, so the name alone proves nothing.
            is_other = pipeline_name and stored.pipeline_name and stored.pipeline_name != pipeline_name
            return bool(own_runs.match(stored.run_id or "")) and not is_other

        return cls(f"sync:{name}", adopts=wrote_last)


@dataclass(frozen=True)
class Goal:
    """Some facts of an aspect: a value to give it, None to have it absent, or RELEASE."""

    urn: str
    aspect: str
    facts: Facts
    forced: frozenset[Path] = frozenset()
    """The facts that the user's file says to overwrite, whatever people did."""
    side: frozenset[Path] = frozenset()
    """The facts that are wanted for another entity's sake, as a container's are for its datasets'."""
    complete: bool = False
    """Release the writer's other facts of this aspect."""
    replaces: bool = True
    """Whether it may change a value that someone else put there."""


@dataclass(frozen=True)
class Claim:
    """A writer's work from before ownership records. Ignored once the aspect's record names the writer."""

    urn: str
    aspect: str
    ours: frozenset[Path] = frozenset()
    """The present facts that are the writer's."""
    offered: frozenset[Path] = frozenset()
    """The facts that it gave. Those that are absent were removed by a person."""
    sent: str = ""
    """A digest of its source's last value, or PARTIAL."""


@dataclass(frozen=True)
class Edits:
    """People's edits, to be repeated on another entity. None is a removal."""

    urn: str
    aspect: str
    facts: Facts
    force: bool = False
    """Also replace what people did on that entity."""


Want = Goal | Proposal | Claim | Edits
