"""Errors that reach the user as one message and an exit code, with no traceback."""


class CommandError(Exception):
    exit_code = 1


class BadInput(CommandError):
    exit_code = 2


class NotAllowed(CommandError):
    """A rule forbids the request, such as a lane giving one of the developer's commands."""

    exit_code = 3


class WrongState(CommandError):
    """The request is well formed, but its precondition does not hold."""

    exit_code = 4


class Unavailable(CommandError):
    """Something that is needed is busy or out of reach, and is worth another try soon."""


class Deposed(Exception):
    """This process no longer holds the highest epoch, and must not act."""
