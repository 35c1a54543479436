"""Records that DWP's runtime writes although its schemas forbid them."""

import json

import pytest

from ledger import LedgerError, materialize
from ledger.contract import identify
from tests.ledger.plans import SPEND, adaptation

CLAIM = {"trust": "asserted"}
SAMPLE = {"source": "meter", "value": 1, "unit": "USD", **CLAIM}


@pytest.mark.parametrize(
    ("kind", "payload"),
    [
        ("observation", {"statement": "seen", "evidence_path": None, **CLAIM}),
        ("observation", {"statement": "seen", "evidence_path": "", **CLAIM}),
        ("observation", {"statement": "seen", "evidence_path": ["a.log", "b.log"], **CLAIM}),
        ("resource_sample", {"limit_id": None, **SAMPLE}),
        ("adaptation", adaptation(reason=None)),
        ("adaptation", adaptation(evidence_preserved=[1], evidence_invalidated=[{"seq": 1}])),
    ],
)
def test_a_loose_event_is_read_unchanged_but_never_written(plan, tmp_path, kind, payload):
    with pytest.raises(LedgerError, match="is invalid"):
        plan.ledger.append(kind, payload)
    event = plan.append_unchecked(kind, payload)
    assert plan.open().events()[-1] == event
    assert plan.finish("a").passed
    assert "journal.ndjson" in plan.ledger.export(tmp_path / "copy")["files"]


def test_a_contract_with_null_fields_is_continued_but_never_written(make_plan):
    plan = make_plan(generation=8)
    limit = SPEND | {"enforcement": "advisory", "metering_source": None}
    loose = plan.draft | {"parent_contract_id": None, "resource_envelope": {"limits": [limit]}}
    loose["autonomy"] = None
    for name in ("manifest.json", "contract.json", "journal.ndjson"):
        (plan.folder / name).unlink()
    with pytest.raises(LedgerError, match="must not be null"):
        materialize(plan.folder, loose)
    (plan.folder / "contract.json").write_text(json.dumps(loose | {"contract_id": identify(loose)}))
    assert plan.open().contract_id == identify(loose)
    plan.amend(lambda draft: draft.update(title="Amended"))
    assert plan.finish("a").passed
    amended = plan.open().contract
    assert amended["parent_contract_id"] == identify(loose)
    assert "autonomy" not in amended
    assert "metering_source" not in amended["resource_envelope"]["limits"][0]
