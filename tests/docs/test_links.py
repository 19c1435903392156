"""Links within the manual, and the pages that the program's own texts name."""

import re
from collections import Counter
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/README.md")]
SOURCE_FOLDERS = ("arbor", "benchmarks", "conf", "examples", "stages")
SOURCE_SUFFIXES = (".py", ".jinja", ".md", ".html", ".js", ".yaml", ".toml", ".sh")


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """Return the anchors that GitHub gives to a page's headings."""
    counts = Counter()
    found = []
    for position, token in enumerate(tokens(page)):
        if token.type != "heading_open":
            continue
        parts = tokens(page)[position + 1].children
        title = "".join(part.content for part in parts if part.type in ("text", "code_inline"))
        anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
        found.append(f"{anchor}-{counts[anchor]}" if counts[anchor] else anchor)
        counts[anchor] += 1
    return found


def local_links(page):
    """Yield the address of each link and picture that stays within the repository."""
    for token in tokens(page):
        for part in token.children or []:
            address = part.attrs.get("href") or part.attrs.get("src")
            if address and not urlsplit(address).scheme:
                yield unquote(address)


def leads_somewhere(address, page):
    path, _, anchor = address.partition("#")
    target = (page.parent / path).resolve() if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_only_links_to_real_files_and_headings_count(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# What's `task.eval`, then?\n## Limits\n## Limits\n```sh\n# comment\n```\n"
        "[a](#whats-taskeval-then) [b](page.md#limits-1) [c](https://example.invalid) `[d](code)`\n"
        "[e](#comment) [f](#limits-2) ![g](absent.png)\n"
    )
    broken = [link for link in local_links(page) if not leads_somewhere(link, page)]
    assert broken == ["#comment", "#limits-2", "absent.png"]


def test_every_link_in_the_manual_leads_somewhere():
    broken = []
    for page in PAGES:
        for link in local_links(page):
            if not leads_somewhere(link, page):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert not broken, "\n".join(broken)


def test_every_page_that_the_source_names_exists():
    files = [ROOT / "action.sh", ROOT / "action.yml"]
    for folder in SOURCE_FOLDERS:
        files += [file for file in (ROOT / folder).rglob("*") if file.suffix in SOURCE_SUFFIXES]
    broken = []
    for file in files:
        text = file.read_text(encoding="utf-8")
        for address in re.findall(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?", text):
            if not leads_somewhere(address, ROOT / "README.md"):
                broken.append(f"{file.relative_to(ROOT)}: {address}")
    assert not broken, "\n".join(broken)
