"""`capacity` by itself: from quota windows to the account to use next."""

import time

from capacity import Account, Candidate, Reading, Thresholds, Window, assess, decide, rank

HOUR = 3600
now = time.time()

# The percent used of each window, as a vendor reports it. An API key has no window.
usage = {
    Account("claude", "work"): [Window("5h", 94, now + HOUR), Window("7d", 40, now + 90 * HOUR)],
    Account("claude", "api"): [],
    Account("codex", "home"): [Window("5h", 20, now + HOUR), Window("7d", 35, now + 50 * HOUR)],
}

pool = []
for account, windows in usage.items():
    reading = Reading.from_windows(windows, now)
    assessment = assess(reading, cap=None, thresholds=Thresholds(), now=now)
    print(f"{account}: {assessment.verdict}, so {decide(assessment).decision}")
    pool.append(Candidate(account, assessment))

print("use next:", rank(pool)[0].account)
