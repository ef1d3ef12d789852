"""The environment variables that Hubwire reads."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from hubwire.config.environments import environment_in, local_folder
from hubwire.core import jsonio
from hubwire.core.errors import ConfigError

_SHARED_STORES = {"table": "HUBWIRE_STATE_TABLE", "bucket": "HUBWIRE_BUCKET"}
STORE_VARIABLES = {
    "retry_url": "HUBWIRE_RETRY_QUEUE_URL",
    "dead_url": "HUBWIRE_DEAD_LETTER_QUEUE_URL",
    **_SHARED_STORES,
}
SYNC_STORE_VARIABLES = {"queue_url": "HUBWIRE_SYNC_QUEUE_URL", **_SHARED_STORES}


class Environment(NamedTuple):
    values: Mapping[str, str]

    def get(self, name: str) -> str | None:
        return self.values.get(name) or None

    def listed(self, name: str) -> list[str]:
        return [entry.strip() for entry in (self.get(name) or "").split(",") if entry.strip()]

    @property
    def name(self) -> str | None:
        """The project's environment, such as `staging`."""
        return environment_in(self.values)

    @property
    def sam_local(self) -> bool:
        return self.get("AWS_SAM_LOCAL") == "true"

    @property
    def function_name(self) -> str | None:
        """The function's name, or None anywhere but in a deployed function."""
        return None if self.sam_local else self.get("AWS_LAMBDA_FUNCTION_NAME")

    @property
    def is_deployed(self) -> bool:
        """Whether this is a deployed function or a Fargate task."""
        return bool(self.function_name or self.get("HUBWIRE_TASK"))

    @property
    def config_dir(self) -> Path:
        on_lambda = self.get("AWS_LAMBDA_FUNCTION_NAME")
        return Path(self.get("HUBWIRE_CONFIG_DIR") or ("/opt" if on_lambda else "layers/config"))

    @property
    def home(self) -> Path:
        return local_folder(self.values)

    @property
    def scratch(self) -> Path | None:
        """In Lambda's runtime, a folder that is the function's own and outlives a crash."""
        return Path(self.get("TMPDIR") or "/tmp") if self.get("LAMBDA_TASK_ROOT") else None

    @property
    def own_secret(self) -> str | None:
        return None if self.sam_local else self.get("HUBWIRE_SECRET")

    def by_slug(self, name: str) -> dict[str, str]:
        """Read a JSON object of resources. Under `sam local` it holds logical ids, which name nothing."""
        return {} if self.sam_local else dict(jsonio.loads(self.get(name) or "{}"))

    @property
    def aws_stores(self) -> dict[str, str] | None:
        """The names of the stores in AWS, or None for the local ones."""
        return self._stores(STORE_VARIABLES)

    @property
    def aws_sync_stores(self) -> dict[str, str] | None:
        return self._stores(SYNC_STORE_VARIABLES)

    def _stores(self, variables: dict[str, str]) -> dict[str, str] | None:
        names = {key: value for key, name in variables.items() if (value := self.get(name))}
        # Under `sam local` the variables hold the template's logical ids, which name nothing.
        if self.sam_local or not (names or self.is_deployed):
            return None
        if missing := [name for key, name in variables.items() if key not in names]:
            deployed = self.is_deployed
            hint = "A deployed function would lose what it stores" if deployed else "Set all, or none"
            raise ConfigError.of(f"{', '.join(missing)} not set. {hint}.")
        return names
