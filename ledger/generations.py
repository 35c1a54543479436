"""DWP's generations of plan, and all that differs between them."""

from dataclasses import dataclass
from typing import Literal

from ledger.errors import LedgerError
from ledger.model import schema_url

Document = Literal["plan-manifest", "plan-contract", "journal-event", "plan-snapshot"]

# The fields of a contract and the types of event that not every generation has.
_INTRODUCED_IN = {"parallel_safe": 7, "delegation": 7, "autonomy": 8, "blocker": 8}


@dataclass(frozen=True)
class Generation:
    """`number` is the version of the contract and the journal. The other files have their own."""

    number: int
    manifest: int
    snapshot: int
    progress_header: bool = False

    def __str__(self) -> str:
        return f"v{self.number}"

    def version(self, document: Document) -> int:
        own = {"plan-manifest": self.manifest, "plan-snapshot": self.snapshot}
        return own.get(document, self.number)

    def url(self, document: Document) -> str:
        return schema_url(document, self.version(document))

    def lacks(self, name: str) -> str | None:
        """Why a plan of this generation cannot have that field or type of event, if it cannot."""
        since = _INTRODUCED_IN.get(name, 0)
        if self.number >= since:
            return None
        return f"{name} needs a v{since} contract or a later one, and this plan is {self}"


GENERATIONS = (
    Generation(6, manifest=6, snapshot=6),
    Generation(7, manifest=7, snapshot=6),
    Generation(8, manifest=7, snapshot=8, progress_header=True),
)
SUPPORTED = f"this ledger reads only {GENERATIONS[0]} to {GENERATIONS[-1]} plans"


def generation_of(url: object, document: Document, what: str) -> Generation:
    """The first generation whose `document` has this schema."""
    for generation in GENERATIONS:
        if url == generation.url(document):
            return generation
    raise LedgerError(
        f"{what} has the schema {str(url)[:200]!r}; {SUPPORTED}. "
        "Use the DWP release that wrote the plan."
    )
