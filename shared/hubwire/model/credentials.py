"""Removes the credentials that a CloudEvent can carry.

Gravitino copies its caller's HTTP headers into `custominfo`, and passes on every property of a table.
"""

import re
from contextlib import suppress
from typing import Any

import pybase64

from hubwire.model import jsonio
from hubwire.model.record import Record, headers_of

_WORDS = (
    r"passw|pwd|passphrase|secret|token|credential|authorization|cookie|jaas|keytab|connection.?string"
    r"|(?:access|account|api|auth|client|encryption|master|private|sas|shared|signing).?key"
    r"|(?:keystore|ssl).key|auth.user.info|[._-]pass(?![a-z_.-])"
)
_SECRET_NAME = re.compile(_WORDS, re.I)
_PASSWORD_NAME = re.compile(r"(?:password|passwd|pwd|passphrase)$", re.I)
_HOLDS_A_SECRET = re.compile(
    r"://[^/\s@:]{0,256}:(?:[^/\s@]{0,256}|(?!\d+/)[^\s@]{1,256})@"  # An address with a password,
    r"|:oracle:\w{1,8}:[^/\s@]{1,256}/"  # also in Oracle's way;
    rf"|(?:^|[?&;,\s])[\w.-]{{0,80}}?(?:{_WORDS})[\w.-]{{0,80}} ?="  # a connection string;
    r"|[?&;][\w.-]{0,80}?sig(?:nature)?=",  # a signed address.
    re.I,
)
_TEXT = rb'"(?:[^"\\]|\\.)*+(?:"|\\?\Z)'
_IN_BROKEN_JSON = re.compile(
    rb'("custominfo"\s*:\s*)\{(?:%s|[^"}])*+\}?|("[\w.-]{0,80}(?:%s)[\w.-]{0,80}"\s*:\s*)%s'
    % (_TEXT, _WORDS.encode(), _TEXT),
    re.I | re.S,
)
_ANY_TEXT = re.compile(_TEXT, re.S)
_IN_ENCODED_JSON = re.compile(rb'\\"(?:custominfo|properties)\\.*', re.I | re.S)
_ATTRIBUTES = frozenset({"specversion", "id", "source", "type"})


def without_credentials(event: dict[str, Any]) -> dict[str, Any]:
    clean = {
        name: value if name in (*_ATTRIBUTES, "data_base64") else without_secrets(value)
        for name, value in event.items()
        if name.lower() != "custominfo" and not _is_secret(name, value)
    }
    custom = event.get("custominfo")
    if isinstance(custom, dict) and "existed" in custom:
        clean["custominfo"] = {"existed": custom["existed"]}
    return clean


def without_secrets(value: Any, name: str = "") -> Any:
    """Without what has a secret's name, and without the properties whose value holds a password."""
    if isinstance(value, list):
        return [without_secrets(child) for child in value]
    if not isinstance(value, dict):
        return value
    return {
        key: without_secrets(child, key)
        for key, child in value.items()
        if not _is_secret(key, child)
        and not (name == "properties" and isinstance(child, str) and _HOLDS_A_SECRET.search(child))
    }


def record_without_credentials(record: Record) -> Record:
    """For a letter. A record that holds no CloudEvent, or nothing secret, stays as it arrived."""
    try:
        raw, headers = pybase64.b64decode(record.get("value") or ""), headers_of(record)
    except (ValueError, TypeError):
        return record
    binary = any(name.startswith("ce_") for name in headers)
    declared = binary or b"cloudevents" in headers.get("content-type", b"").lower()
    clean = _value_without_credentials(raw, declared, binary)
    if clean != raw:
        record = record | {"value": pybase64.b64encode_as_string(clean)}
    if declared:
        kept = [one for one in record["headers"] if not any(map(_is_secret_header, one))]
        record = record | {"headers": kept}
    return record


def _value_without_credentials(raw: bytes, declared: bool, binary: bool) -> bytes:
    try:
        data = jsonio.loads(raw)
        if binary:
            clean = without_secrets(data)
        else:
            clean = (
                [_found_in(one, declared) for one in data]
                if isinstance(data, list)
                else _found_in(data, declared)
            )
        return raw if clean == data else jsonio.dumps(clean)
    except (ValueError, RecursionError):
        # An Avro frame begins with a control byte, and its aspects may mention anything.
        if declared or (raw[:1] >= b"\t" and re.search(rb'"(specversion|custominfo)\\?"', raw)):
            return _without_in_broken_json(raw)
        return raw


def _without_in_broken_json(raw: bytes) -> bytes:
    def judged(found: re.Match[bytes]) -> bytes:
        text = found[0][1:].decode(errors="replace")
        # Where the text ends in the middle of an address, that may be in its password.
        is_cut = found.end() == len(raw) and "://" in text
        return b"null" if is_cut or _HOLDS_A_SECRET.search(text) else found[0]

    raw = _IN_BROKEN_JSON.sub(lambda found: (found[1] or found[2]) + b"null", _IN_ENCODED_JSON.sub(b"", raw))
    return _ANY_TEXT.sub(judged, raw)


def _found_in(data: Any, declared: bool) -> Any:
    if isinstance(data, str):
        # An event that was encoded twice.
        raw = data.encode(errors="surrogatepass")
        return _value_without_credentials(raw, declared, False).decode(errors="surrogatepass")
    if not isinstance(data, dict):
        return data
    if "event_type" in data and "event" in data:
        return data | {"event": _found_in(data["event"], data["event_type"] == "CloudEvent_v1")}
    is_one = declared or "custominfo" in data or len(_ATTRIBUTES & data.keys()) > 1
    if not is_one:
        return data
    clean = without_credentials(data)
    with suppress(KeyError, TypeError, ValueError):  # It has none, or none that can be looked into.
        raw = pybase64.b64decode(clean["data_base64"])
        if raw.lstrip()[:1] in (b"{", b"[") and (inner := _value_without_credentials(raw, True, True)) != raw:
            clean["data_base64"] = pybase64.b64encode_as_string(inner)
    return clean


def _is_secret(name: str, value: Any) -> bool:
    # A number under a name like `token_count` is none.
    names = _SECRET_NAME if isinstance(value, str | dict | list) else _PASSWORD_NAME
    return not isinstance(value, bool | None) and names.search(name) is not None


def _is_secret_header(name: str) -> bool:
    return name.lower() == "ce_custominfo" or _is_secret(name, "")
