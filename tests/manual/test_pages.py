"""Links, the README's table of pages, and the generated pages."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    path for pattern in ("*.md", "docs/*.md", "egs/*.md", "egs/*/*.md", "tests/*.md") for path in ROOT.glob(pattern)
)


def parse_page(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def find_links(page):
    inline = (child for token in parse_page(page) for child in token.children or ())
    addresses = (urlsplit(node.attrs["href"]) for node in inline if node.type == "link_open")
    return [(unquote(node.path), unquote(node.fragment)) for node in addresses if not node.scheme]


def find_anchors(page):
    """Yield the anchor of each heading, as GitHub names it."""
    parsed, seen = parse_page(page), Counter()
    for index in (index for index, token in enumerate(parsed) if token.type == "heading_open"):
        title = "".join(child.content for child in parsed[index + 1].children)
        name = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
        yield f"{name}-{seen[name]}" if seen[name] else name
        seen[name] += 1


def find_broken_links(page):
    anchors_by_path = {}
    for path, anchor in find_links(page):
        anchors_by_path.setdefault(path, set()).update(filter(None, [anchor]))
    for path, names in anchors_by_path.items():
        if not (target := page.parent / (path or page.name)).exists():
            yield path
        elif names:
            yield from (f"{path}#{name}" for name in sorted(names.difference(find_anchors(target))))


def test_broken_links_are_found(tmp_path):
    (page := tmp_path / "a.md").write_text(
        "# A `b`, c\n## D\n## D\n| x |\n|---|\n| [1](#a-b-c) [2](a.md#d-1) [3](#e) [4](b.md) `[5](c.md)` |\n"
    )
    assert list(find_broken_links(page)) == ["#e", "b.md"]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_links_resolve(page):
    assert not list(find_broken_links(page))


def test_the_readme_leads_to_every_page():
    linked = {ROOT / path for path, _ in find_links(ROOT / "README.md")}
    assert not set(ROOT.glob("docs/*.md")) - linked


@pytest.mark.parametrize("name", ["cli", "configuration"])
def test_the_generated_page_is_current(name):
    generated = subprocess.check_output([sys.executable, ROOT / f"tools/{name}_reference.py"])
    is_current = generated == (ROOT / f"docs/{name}.md").read_bytes()
    assert is_current, f"run: python tools/{name}_reference.py > docs/{name}.md"
