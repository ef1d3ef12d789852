"""One entry of a `transformers:` list: its class, and what its settings say about people's edits."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from hubwire.catalog.facts import Facts, Path, is_member, same
from hubwire.core.aspects import Semantics
from hubwire.core.errors import HubwireError, PermanentError, describe

WITHHELD_WHOLE = ("ownership", "domains")
"""DataHub's own `on_conflict` withholds these aspects entirely, including what the source gave."""


class RunInfo(NamedTuple):
    """What a transformer can learn of its run from `ctx`."""

    run_id: str = "hubwire"
    pipeline: str | None = None
    dry_run: bool = False
    rules: Sequence["Rule"] = ()


@dataclass(frozen=True)
class Rule:
    name: str
    cls: type[Any]
    written: dict[str, Any]

    @property
    def is_from_sdk(self) -> bool:
        return self.cls.__module__.startswith("datahub.")

    @property
    def semantics(self) -> Semantics:
        if str(self.written.get("semantics")).upper() == "PATCH":
            return Semantics.PATCH
        overwrites = self.written.keys() & {"semantics", "replace_existing"}
        return Semantics.OVERWRITE if overwrites else Semantics.KEEP

    @property
    def replaces(self) -> bool:
        return str(self.written.get("replace_existing")).lower() in ("true", "yes", "1")

    @property
    def yields_to_existing(self) -> bool:
        return self.is_from_sdk and str(self.written.get("on_conflict")).upper() == "DO_NOTHING"

    @property
    def config(self) -> dict[str, Any]:
        """The class's settings. We apply `on_conflict` ourselves: not all types that document it take it."""
        dropped = {"on_conflict"} if self.is_from_sdk else ()
        return {key: value for key, value in self.written.items() if key not in dropped}

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Turn whatever the transformer raises into a PermanentError that names it."""
        try:
            yield
        except HubwireError:
            raise
        except Exception as error:
            raise PermanentError(f"{self.name} raised {type(error).__name__}: {describe(error)}") from error


def conflicts(aspect: str, changes: Facts, protected: Facts, present: Facts) -> list[Path]:
    """The changes that `on_conflict: DO_NOTHING` refuses: removals, and those to a protected list or value.

    An entry that is present already is no conflict.
    """
    taken = {_conflict_scope(aspect, path) for path in protected}
    return [
        path
        for path, fact in changes.items()
        if fact is None
        or (_conflict_scope(aspect, path) in taken and not same(aspect, path, present.get(path), fact))
    ]


def _conflict_scope(aspect: str, path: Path) -> Path:
    """What `on_conflict` looks at for a fact: the list that it is an entry of, or else the fact itself."""
    return path[:-1] if is_member(aspect, path) and path[0] != "customProperties" else path
