"""Which values each table should have, from what people did and what the writers give.

It imports nothing of Hubwire's. A cell is a table and a value, such as ("a", "tag:x").
"""


class BrokenPromise(AssertionError):
    """Its message begins with the kind of fault."""


class Oracle:
    def __init__(self, upstreams, propagated):
        self.upstreams = upstreams
        self.descriptions = [value for value in propagated if value.endswith("description")]
        self.labels = [value for value in propagated if value not in self.descriptions]
        self.gives = {"sync": set(), "rule": set(), "mirror": set()}
        self.undone = set()
        self.added, self.removed = set(), set()
        self.typed = {}
        """By cell, the description that a person wrote last."""
        self.unseen = set()
        """Cells that a person added and removed again, possibly before any writer wanted them."""
        self._also_given = set()
        """People's cells that a writer has given without a break since the catalog was last at rest."""

    def given(self, present):
        """Lineage has no cycle here, so a table should get a copy if a direct upstream has the tag."""
        cells = {cell for writer, own in self.gives.items() if writer not in self.undone for cell in own}
        if "propagation" in self.undone:
            return cells
        cells |= {
            (table, value)
            for table, upstreams in self.upstreams.items()
            for value in self.labels
            if any((upstream, value) in present for upstream in upstreams)
        }
        return cells | {copy for copy, _ in self._copied_descriptions(present)}

    def _copied_descriptions(self, present):
        """Each copy that is due, and the cell that it repeats. It needs a sole upstream, and no own text."""
        for table, upstreams in self.upstreams.items():
            for value in self.descriptions if len(upstreams) == 1 else ():
                sources = [(upstreams[0], name) for name in (value, f"copied {value}")]
                source = next((cell for cell in sources if cell in present), None)
                if source and (table, value) not in present:
                    yield (table, f"copied {value}"), source

    def check_peoples_texts(self, texts):
        """`texts` has each description that is present, by cell."""
        written = {cell for cell in self.added if cell in texts}
        _expect_none(
            "a person's value was lost", {cell for cell in written if texts[cell] != self.typed[cell]}
        )

    def check_texts_at_rest(self, texts, from_sync):
        """Each writer's description has its source's text."""
        wanted = {cell: from_sync for cell in texts.keys() - self.added if cell in self.gives["sync"]}
        wanted |= {copy: texts[source] for copy, source in self._copied_descriptions(texts) if copy in texts}
        outdated = {cell for cell, text in wanted.items() if texts[cell] != text}
        _expect_none("a description is out of date", outdated)

    def observe(self, present):
        self._also_given &= self.given(present)

    def person_adds(self, cell):
        self.added.add(cell)
        self.removed.discard(cell)
        self.unseen.discard(cell)

    def person_removes(self, cell):
        is_unseen = cell in self.added and cell not in self._also_given
        (self.unseen if is_unseen else self.removed).add(cell)
        self.added.discard(cell)

    def check_peoples_edits(self, present):
        """This holds at every moment."""
        _expect_none("a person's value was lost", self.added - present)
        _expect_none("a removed value came back", self.removed & present)

    def check_at_rest(self, present):
        self.check_peoples_edits(present)
        given = self.given(present)
        _expect_none("a writer's value is missing", given - present - self.removed - self.unseen)
        _expect_none("a value that nobody gives stayed", present - given - self.added)
        self._also_given = self.added & given


def _expect_none(fault, cells):
    if cells:
        raise BrokenPromise(f"{fault}: {sorted(cells)}")
