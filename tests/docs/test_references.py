"""What the manual's text points to exists."""

import re
import subprocess
from urllib.parse import unquote

import pytest
from commands import mistakes_in
from pages import PAGES, ROOT, read_page

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def leads_somewhere(page, link):
    path, _, anchor = unquote(link).partition("#")
    target = (page.parent / path).resolve() if path else page
    return target.exists() and (not anchor or anchor in read_page(target).anchors)


@each_page
def test_links_lead_to_files_and_headings(page):
    local = [link for link in read_page(page).links if not re.match(r"\w+:", link)]
    assert [link for link in local if not leads_somewhere(page, link)] == []


@each_page
def test_commands_in_the_text_exist(page):
    assert [mistake for code in read_page(page).inline_code for mistake in mistakes_in(code)] == []


def test_the_readme_lists_every_page():
    linked = {link.partition("#")[0] for link in read_page(PAGES[0]).links}
    assert [page.name for page in PAGES[1:] if str(page.relative_to(ROOT)) not in linked] == []


def test_the_pages_that_the_source_names_exist():
    search = ["git", "grep", "-ohIE", r"\bdocs/[a-z0-9-]+\.md"]
    found = subprocess.run(search, cwd=ROOT, capture_output=True, text=True)
    if found.returncode > 1:
        pytest.skip("this is no git checkout")
    named = set(found.stdout.split())
    assert named and [path for path in named if not (ROOT / path).exists()] == []
