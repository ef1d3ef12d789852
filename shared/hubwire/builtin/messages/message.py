"""A message for people, and how it is cut to a service's limit."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass

from hubwire.builtin.messages.rich import RichText, encodable, length_of, line_of, plain_text, shortened
from hubwire.core.event import Event


@dataclass(frozen=True)
class Message:
    id: str
    title: str
    body: RichText
    link: str | None
    recipients: tuple[str, ...]
    event: Event
    """For a digest, its first event."""
    note: str = ""
    """Says that a cap left something out. It ends the message, even one that is cut."""

    @property
    def text(self) -> str:
        return "\n".join(filter(None, [plain_text(self.body), self.note]))

    def preview(self) -> str:
        """All of it but the recipients, as plain text."""
        title = self.title if self.title != plain_text(self.body) else None
        return "\n".join(filter(None, [title, plain_text(self.body, addresses=True), self.note, self.link]))

    def fitted(self, most_characters: int, fits: Callable[[RichText], bool]) -> RichText:
        """The longest start of the body that fits, with the note."""
        note = (line_of(self.note),) if self.note else ()
        body = shortened(self.body, most_characters)
        if not fits(body + note):
            lengths = range(1, length_of(body))
            longest = bisect_left(lengths, True, key=lambda length: not fits(shortened(body, length) + note))
            body = shortened(body, longest)
        return body + note


def cut(text: str, limit: int, size: Callable[[str], int] = len) -> str:
    """Shorten text to a limit, as `size` measures it. A lone surrogate, invalid in UTF-8, becomes `?`."""
    text = encodable(text)
    if size(text) <= limit:
        return text
    lengths = range(min(len(text), limit))
    longest = bisect_right(lengths, limit, key=lambda length: size(f"{text[:length]}…")) - 1
    return f"{text[:longest]}…"


def utf16_length(text: str) -> int:
    """The length as Java and JavaScript count it."""
    return len(text.encode("utf-16-le")) // 2


def one_line(text: str) -> str:
    return " ".join("".join(character if character >= " " else " " for character in text).split())
