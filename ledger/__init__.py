"""A guarded record layer for Deep Work Plan (DWP) v6 to v8 plan folders.

The names in `__init__.pyi` load on first use, so importing `ledger.files` does not load pydantic.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
