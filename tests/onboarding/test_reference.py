"""The reference of commands and settings says what the code does."""

import re

import pytest

from orchestrator.settings.descriptions import MEANINGS
from tests.reference import DOCS, PAGES, regenerated
from tests.reference.markdown import item


@pytest.mark.parametrize("page", PAGES)
def test_a_page_is_not_stale(page):
    assert (DOCS / page).read_text() == regenerated(page), "run `make docs`"


def test_a_changed_description_makes_the_page_stale(monkeypatch):
    monkeypatch.setitem(MEANINGS["Comparison"], "better", "Something else.")
    assert '  - `better` (`"lower"`): Something else.\n' in regenerated("settings.md")


@pytest.mark.parametrize("page", PAGES)
def test_its_links_lead_to_pages(page):
    links = re.findall(r"\]\(([^)#]+)", (DOCS / page).read_text())
    assert links and not [link for link in links if not (DOCS / link).exists()]


def test_help_is_not_read_as_markup():
    assert item("a", "swarm/<name>, *\n or `<b>*`") == r"- `a`: swarm/\<name>, \* or `<b>*`"
