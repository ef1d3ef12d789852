"""A botocore session that is quicker to start. Importing this module imports botocore."""

import gzip
import re
from datetime import datetime
from pathlib import Path
from typing import Any

from botocore.loaders import JSONFileLoader
from botocore.session import get_session
from botocore.utils import parse_timestamp

from hubwire.core import jsonio

_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z")


def new_session() -> Any:
    session = get_session()
    session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_parse_time)
    session.get_component("data_loader").file_loader = _ModelLoader()
    return session


def _parse_time(value: Any) -> Any:
    # botocore's general parser takes four fifths of the CPU time of listing a bucket.
    is_iso = isinstance(value, str) and _ISO_TIME.fullmatch(value)
    return datetime.fromisoformat(value) if is_iso else parse_timestamp(value)


class _ModelLoader(JSONFileLoader):  # type: ignore[misc]
    """botocore's own loader builds an OrderedDict for each object in two megabytes of JSON."""

    def load_file(self, file_path: str) -> Any:
        if (plain := Path(f"{file_path}.json")).is_file():
            return jsonio.loads(plain.read_bytes())
        if (packed := Path(f"{file_path}.json.gz")).is_file():
            return jsonio.loads(gzip.decompress(packed.read_bytes()))
        return None
