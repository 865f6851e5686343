"""The Python side of the Gymnasium bridge, which is built into the binary.

`boot.py` runs the modules in the order in which `process.rs` lists them. `errors` and `channel`
come first and need no package, so that they can report a missing one. The Python package runs
all but `channel` and `serve` in the caller's interpreter.
"""

import socket

# In a process that the trainer started, `boot.py` sets this.
TRAINER: socket.socket
