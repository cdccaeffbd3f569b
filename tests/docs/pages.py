"""Reads a page of the manual: its code blocks and their markers, links, anchors and inline code."""

import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [
    *(ROOT / f"{name}.md" for name in ("README", "CONTRIBUTING", "SECURITY")),
    *sorted(ROOT.glob("docs/*.md")),
]
# Whether each takes a value. docs/testing.md says what they mean.
MARKERS = {"file": True, "from": True, "needs": True, "skip": True, "output": False, "fails": False}


@dataclass
class Block:
    page: Path
    line: int
    language: str
    text: str
    markers: dict

    def __str__(self):
        return f"{self.page.name}:{self.line}"

    @property
    def runs(self):
        only_shown = {"file", "from", "skip", "output"} & set(self.markers)
        return self.language in ("sh", "python") and not only_shown


@dataclass
class Page:
    blocks: list = field(default_factory=list)
    links: list = field(default_factory=list)
    anchors: set = field(default_factory=set)
    inline_code: list = field(default_factory=list)

    def add_anchor(self, heading):
        """As GitHub makes them."""
        base = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        anchor, repeats = base, 0
        while anchor in self.anchors:
            repeats += 1
            anchor = f"{base}-{repeats}"
        self.anchors.add(anchor)


def markers_above(lines, fence):
    markers = {}
    for line in reversed(lines[:fence]):
        match = re.fullmatch(r"\s*<!-- *(\w+)(?::(.*))? *-->\s*", line)
        if not match:
            break
        markers[match[1]] = (match[2] or "").strip()
    return markers


@cache
def read_page(path):
    text = path.read_text()
    lines = text.split("\n")
    page = Page()
    tokens = MarkdownIt().enable("table").parse(text)
    for before, token in zip([None, *tokens], tokens, strict=False):
        if token.type in ("fence", "code_block"):
            start = token.map[0]
            markers = markers_above(lines, start)
            page.blocks.append(Block(path, start + 1, token.info.strip(), token.content, markers))
        parts = token.children or []
        if before and before.type == "heading_open":
            page.add_anchor("".join(part.content for part in parts))
        for part in parts:
            if part.type in ("link_open", "image"):
                page.links.append(part.attrGet("href") or part.attrGet("src"))
            elif part.type == "code_inline":
                page.inline_code.append(part.content)
    return page
