"""The URNs that DataHub does not store. It drops a proposal for one, and still answers 200."""

import re
from string import ascii_letters, digits

MAX_URN_BYTES = 512
_NOT_ENCODED = f"{ascii_letters}{digits}.-*_ ".encode()
"""Java's URLEncoder writes one character for each of these bytes, and three for any other."""
_PATH_SEPARATOR = "\u241f"


def urn_fault(urn: str) -> str | None:
    """Why DataHub would drop it, by the rules of its UrnValidationUtil."""
    raw = urn.encode(errors="replace")
    size = len(raw) + 2 * len(raw.translate(None, _NOT_ENCODED))
    if size > MAX_URN_BYTES and not urn.startswith("urn:li:schemaField:"):
        return f"is {size:,} bytes long once URL-encoded, and DataHub's limit is {MAX_URN_BYTES}"
    if urn[:1] <= " " or urn[-1:] <= " ":
        return "begins or ends with whitespace"
    if _PATH_SEPARATOR in urn:
        return "holds the character U+241F"
    return None


def platform_instance_fault(instance: str, *, is_new: bool = True) -> str | None:
    """A platform instance goes into its own URN unescaped.

    Paired parentheses pass unless DataHub validates strictly, so they are refused only in a new instance.
    """
    checked = instance if is_new else re.sub(r"\([^()]*\)", "", instance)
    if "," in instance or set(checked) & set("()"):
        return "should have no comma or parenthesis, because it is part of every URN."
    fault = urn_fault(f"urn:li:dataPlatformInstance:(urn:li:dataPlatform:,{instance})")
    return fault and f"makes a URN that {fault}."
