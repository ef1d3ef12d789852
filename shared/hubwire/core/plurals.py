"""Numbers with their nouns, for messages."""


def count(number: int, noun: str, plural: str = "") -> str:
    """Such as `1 event` or `2,000 events`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
