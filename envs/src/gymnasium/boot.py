"""Thorndike's Gymnasium bridge. It reads the rest of itself from the trainer."""

import sys

# The working folder is for the user's env, and must not stand in for a module of ours.
sys.path[:] = [entry for entry in sys.path if entry]


def boot() -> None:
    import json
    import os
    import socket
    import types

    if sys.platform == "win32":
        port, token = sys.stdin.buffer.readline().split()
        trainer = socket.create_connection(("127.0.0.1", int(port)))
        trainer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        trainer.sendall(token)
    else:
        trainer = socket.socket(fileno=os.dup(0))
    sys.modules["thorndike_bridge"] = package = types.ModuleType("thorndike_bridge")
    vars(package)["TRAINER"] = trainer
    # The sources are the first line. Reading ahead is harmless: nothing follows until we answer.
    with trainer.makefile("rb") as lines:
        sources = json.loads(lines.readline())
    for name, source in sources:
        sys.modules[name] = module = types.ModuleType(name)
        module.__package__ = "thorndike_bridge"
        exec(compile(source, f"<{name}>", "exec"), vars(module))


boot()
