"""dwp-handoff/v1 packets: how unfinished work passes from one agent or lead to the next.

The names in `__init__.pyi` load on first use, so importing `handoff.secrets` is quick.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
