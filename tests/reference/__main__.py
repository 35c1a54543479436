"""`make docs` runs this."""

from tests.reference import DOCS, PAGES, regenerated

for page in PAGES:
    (DOCS / page).write_text(regenerated(page), encoding="utf-8")
