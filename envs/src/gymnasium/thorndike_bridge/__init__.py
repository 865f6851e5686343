"""The Python side of the Gymnasium bridge, which is built into the binary.

`boot.py` runs the modules in the order in which `process.rs` lists them. `channel` comes first and
needs no package, so that it can report a missing one.
"""
