"""`python -m tests.simulation FIRST [LAST]` runs those seeds. For one, it prints the journal."""

import sys
import time
from collections import Counter

from tests.simulation.history import History

first = int(sys.argv[1])
seeds = range(first, int(sys.argv[-1]) + 1)
failed, faults, facts = 0, Counter(), 0
began = time.monotonic()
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
        print(f"seed {seed}: {rule}: {lines[0]}", flush=True)
print(*(f"{count:6} {name}" for name, count in sorted(faults.items())), sep="\n")
seconds = time.monotonic() - began
print(f"{faults.total()} faults in {len(seeds)} histories, {failed} failed; ", end="")
print(f"{facts} facts; {seconds:.0f} s")
sys.exit(bool(failed))
