import signal

import pytest

from tests.support import preloaded

# Children inherit that `nohup` or `&` ignores these, but not a handler that does nothing.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


def pytest_addoption(parser):
    parser.addoption("--installed", action="store_true", help="start every command as its script")


@pytest.fixture(scope="session", autouse=True)
def _preloaded_commands(request):
    if not request.config.getoption("--installed"):
        preloaded.enable()
