import gc
import signal

import pytest

from orchestrator.system.start_up import end_start_up
from tests.support import preloaded

# Children inherit that `nohup` or `&` ignores these, but not a handler that does nothing.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


def pytest_addoption(parser):
    parser.addoption("--installed", action="store_true", help="start every command as its script")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    gc.disable()
    try:
        return (yield)
    finally:
        end_start_up()


@pytest.fixture(scope="session", autouse=True)
def _preloaded_commands(request):
    if not request.config.getoption("--installed"):
        preloaded.enable()
