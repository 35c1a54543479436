"""Every failure that the ledger reports on purpose."""


class LedgerError(Exception):
    """The operation failed; the message names the cause."""


class LedgerBusy(LedgerError):
    """The plan's lock was not obtained in time."""


class Collision(LedgerBusy):
    """Another writer ignored or broke the lock while we held it."""


class Refused(LedgerError):
    """A rule of the plan or of DWP forbids the operation."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason
