"""The one error this package raises."""


class CapacityError(ValueError):
    """A setting, name or figure that cannot be used; the message says which and why."""
