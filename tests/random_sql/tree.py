"""Statements as trees of text, and the smaller trees to try when one fails."""

from dataclasses import dataclass, replace

NULLS = {
    "int": "CAST(NULL AS INT)",
    "decimal": "CAST(NULL AS DECIMAL(9,2))",
    "double": "CAST(NULL AS DOUBLE PRECISION)",
    "text": "CAST(NULL AS VARCHAR)",
    "bool": "CAST(NULL AS BOOLEAN)",
    "date": "CAST(NULL AS DATE)",
    "timestamp": "CAST(NULL AS TIMESTAMP)",
    "instant": "CAST(NULL AS TIMESTAMPTZ)",
}
SIMPLEST = {"int": ["1"], "text": ["'a'"], "bool": ["TRUE", "FALSE"]}
OPTIONAL = "optional"


@dataclass(frozen=True)
class Node:
    """Text and other nodes. A node can take the place of another of its kind, and an optional one can go."""

    kind: str | tuple | None
    parts: tuple

    def __str__(self):
        return "".join(map(str, self.parts))

    def descendants(self):
        for part in self.parts:
            if isinstance(part, Node):
                yield part
                yield from part.descendants()

    def smaller(self):
        """Trees with one part made simpler, the boldest first. Many of them are not valid SQL."""
        if self.kind == OPTIONAL and self.parts:
            yield Node(None, ())
        elif self.kind is not None:
            length = len(str(self))
            texts = SIMPLEST.get(self.kind, []) + ([NULLS[self.kind]] if self.kind in NULLS else [])
            yield from (Node(self.kind, (text,)) for text in texts if len(text) < length)
            yield from (part for part in self.descendants() if part.kind == self.kind and len(str(part)) < length)
        for position, part in enumerate(self.parts):
            if isinstance(part, Node):
                for simpler in part.smaller():
                    yield replace(self, parts=(*self.parts[:position], simpler, *self.parts[position + 1 :]))


def node(kind, template, *values):
    """The text of `template`, with `values` in place of its pairs of braces."""
    texts = template.split("{}")
    assert len(texts) == len(values) + 1, template
    return Node(kind, (texts[0], *(part for pair in zip(values, texts[1:], strict=True) for part in pair)))


def listed(values, separator=", "):
    return node(None, separator.join(["{}"] * len(values)), *values)


def shrink(tree, still_fails):
    """The smallest tree that it finds for which `still_fails` holds."""
    tried = set()
    while True:
        for simpler in tree.smaller():
            if str(simpler) not in tried:
                tried.add(str(simpler))
                if still_fails(simpler):
                    tree = simpler
                    break
        else:
            return tree
