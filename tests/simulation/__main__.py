"""`python -m tests.simulation FIRST [LAST]` runs those seeds. For one, it prints the journal."""

import sys
from collections import Counter

from tests.simulation.history import History

first = int(sys.argv[1])
seeds = range(first, int(sys.argv[-1]) + 1)
failed, faults, facts = 0, Counter(), 0
for seed in seeds:
    history = History(seed)
    try:
        found = history.run()
    except Exception as error:
        found = {"crash": [repr(error)]}
        if len(seeds) == 1:
            raise
    finally:
        if len(seeds) == 1:
            print(*(fact.statement() for fact in history.world.journal), sep="\n")
    faults, facts = faults + history.faults, facts + len(history.world.journal)
    failed += bool(found)
    for rule, lines in found.items():
        print(f"seed {seed}: {rule}: {lines[0]}")
print(f"{len(seeds)} histories, {failed} failed; {facts} facts; faults: {dict(faults)}")
sys.exit(bool(failed))
