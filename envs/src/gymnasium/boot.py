"""Thorndike's Gymnasium bridge. It reads the rest of itself from the trainer, on stdin."""

import sys

# The working folder is for the user's env, and must not stand in for a module of ours.
sys.path[:] = [entry for entry in sys.path if entry]


def boot() -> None:
    import json
    import types

    sys.modules["thorndike_bridge"] = types.ModuleType("thorndike_bridge")
    # The sources are the first line. Reading ahead is harmless: nothing follows until we answer.
    for name, source in json.loads(sys.stdin.buffer.readline()):
        sys.modules[name] = module = types.ModuleType(name)
        module.__package__ = "thorndike_bridge"
        exec(compile(source, f"<{name}>", "exec"), vars(module))


boot()
