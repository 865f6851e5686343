"""Loads `thorndike_bridge` from the native module, which gives workers the very same sources."""

import sys
import types

from ._native import BRIDGE

PACKAGE = "thorndike_bridge"
# These take over the process that runs them.
FOR_WORKERS = (f"{PACKAGE}.channel", f"{PACKAGE}.serve")


def load() -> None:
    sys.modules.setdefault(PACKAGE, types.ModuleType(PACKAGE))
    for name, source in BRIDGE:
        # A worker whose env imports this package has them already.
        if name not in FOR_WORKERS and name not in sys.modules:
            sys.modules[name] = module = types.ModuleType(name)
            module.__package__ = PACKAGE
            exec(compile(source, f"<{name}>", "exec"), vars(module))


load()
