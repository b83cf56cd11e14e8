"""The README and the pages of docs/, as a Markdown renderer sees them."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]


@dataclass(frozen=True)
class Page:
    anchors: set[str]
    links: list[str]
    spans: list[str]
    """The code within sentences and tables."""
    scripts: list[str]
    """The blocks marked `sh`."""

    @property
    def script_lines(self):
        lines = "".join(self.scripts).replace("\\\n", " ").splitlines()
        return [line for one in lines if (line := re.sub(r"(^|\s)#.*", "", one).strip())]

    @property
    def code(self):
        return self.spans + self.script_lines


@cache
def page(path):
    blocks = MarkdownIt().enable("table").parse(path.read_text())
    inline = [child for block in blocks for child in block.children or ()]
    titles = [text.content for tag, text in pairwise(blocks) if tag.type == "heading_open"]
    return Page(
        anchors={re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles},
        links=[link for one in inline if (link := one.attrGet("href") or one.attrGet("src"))],
        spans=[one.content for one in inline if one.type == "code_inline"],
        scripts=[block.content for block in blocks if block.info == "sh"],
    )
