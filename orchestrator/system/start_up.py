"""Modules live as long as their process, so collecting them only slows its start and its exit."""

import gc


def end_start_up() -> None:
    gc.freeze()
    gc.enable()
