"""Checks that the public Rust interface still has all that the last release had.

The interface is a line for each public path with its signature, and for each trait that a public
type implements. Adding to it adds lines, and a break removes one. So what cannot be added to, such
as the fields of an exhaustive struct, is also listed in a single line.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
RELEASED = HERE / "released-interface.txt"
CRATES = ("thorndike", "thorndike_agents", "thorndike_engine", "thorndike_envs")
AUTO_TRAITS = ("Send", "Sync", "Unpin", "UnwindSafe", "RefUnwindSafe")
# No program on stable Rust can name these.
UNSTABLE_TRAITS = ("Freeze", "UnsafeUnpin", "StructuralPartialEq", "TrivialClone")


class Crate:
    """One crate's rustdoc JSON."""

    def __init__(self, path: Path) -> None:
        document = json.loads(path.read_text())
        self.index, self.paths = document["index"], document["paths"]
        self.root = self.item(document["root"])

    def item(self, key: int) -> Any:
        return self.index.get(str(key))

    def items(self, keys: Iterable[int | None]) -> list[Any]:
        return [self.item(key) for key in keys if key is not None and self.item(key)]

    def text(self, node: Any) -> str:
        """A type, a bound or generics. A type has its own name alone, since modules may move."""
        if isinstance(node, list):
            return ", ".join(filter(None, map(self.text, node)))
        if not isinstance(node, dict):
            return "" if node in (None, False, "none") else str(node)
        if "id" in node and "path" in node:
            name = self.paths.get(str(node["id"]), {}).get("path") or node["path"].split("::")
            arguments = self.text(node["args"])
            return f"{name[-1]}<{arguments}>" if arguments else str(name[-1])
        if "inputs" in node and "is_c_variadic" in node:
            inputs = [kind for _name, kind in node["inputs"]]
            return f"({self.text(inputs)}) -> {self.text(node['output']) or '()'}"
        if "is_mutable" in node:
            words = (node.get("lifetime"), node["is_mutable"] and "mut", node["type"])
            return "&" + " ".join(filter(None, map(self.text, words)))
        parts = ((key, self.text(value)) for key, value in node.items())
        brackets = {"tuple": "({})", "slice": "[{}]", "array": "[{}]", "raw_pointer": "*{}"}
        brackets |= {"impl_trait": "impl {}", "dyn_trait": "dyn {}", "bounds": "[{}]"}
        return " ".join(brackets.get(key, "{}").format(text) for key, text in parts if text)

    def generics(self, inner: Any) -> str:
        """An `impl Trait` argument is left out, since the signature shows it."""
        generics = inner.get("generics") or {"params": [], "where_predicates": []}
        named = [it for it in generics["params"] if not it["name"].startswith("impl ")]
        names, rules = self.text(named), self.text(generics["where_predicates"])
        return (f"<{names}>" if names else "") + (f" where {rules}" if rules else "")

    def lines(self, item: Any, path: str) -> Iterator[str]:
        ((kind, inner),) = item["inner"].items()
        if kind == "module":
            for child in self.items(inner["items"]):
                yield from self.member(child, path)
        elif kind == "function":
            words = [word for word in ("unsafe", "async") if inner["header"][f"is_{word}"]]
            yield " ".join([*words, "fn", path + self.generics(inner), self.text(inner["sig"])])
            yield from [f"const {path}"] * inner["header"]["is_const"]
        elif kind == "trait":
            yield from self.trait(inner, path)
        elif kind in ("struct", "enum", "variant"):
            yield from self.data(item, kind, inner, path)
        elif kind == "struct_field":
            yield f"field {path}: {self.text(inner)}"
        elif kind == "macro":
            yield f"macro {path}"
        else:
            shape = self.text([inner.get("type"), {"bounds": inner.get("bounds")}])
            yield f"{kind} {path}{self.generics(inner)}: {shape}"

    def member(self, item: Any, parent: str) -> Iterator[str]:
        use = item["inner"].get("use")
        target = self.item(use["id"]) if use else item
        if use and (not target or target["crate_id"] != 0):
            yield f"use {parent}::{use['name']}"
        elif use and use["is_glob"]:
            yield from self.lines(target, parent)
        else:
            yield from self.lines(target, f"{parent}::{(use or item)['name']}")

    def trait(self, inner: Any, path: str) -> Iterator[str]:
        members = self.items(inner["items"])
        required = sorted(
            member["name"]
            for member in members
            for it in member["inner"].values()
            if not it.get("has_body")
            and not it.get("value")
            and not ("bounds" in it and it["type"])
        )
        unsafe = "unsafe " * inner["is_unsafe"]
        yield f"{unsafe}trait {path}{self.generics(inner)}: {self.text(inner['bounds'])}"
        if "Sealed" not in self.text(inner["bounds"]):
            yield f"trait {path} requires {', '.join(required)}"
        yield from [f"dyn {path}"] * inner["is_dyn_compatible"]
        for member in members:
            yield from self.member(member, path)
        yield from self.implementations(inner["implementations"])

    def data(self, item: Any, kind: str, inner: Any, path: str) -> Iterator[str]:
        form = inner if kind == "enum" else inner["kind"]
        if kind != "enum" and isinstance(form, dict):
            (form,) = form.values()
        if isinstance(form, dict):
            keys = form["variants" if kind == "enum" else "fields"]
            is_open = form.get("has_stripped_variants") or form.get("has_stripped_fields")
        else:
            keys = form if isinstance(form, list) else []
            is_open = None in keys
        members = self.items(keys)
        yield f"{kind} {path}{self.generics(inner)}"
        if not is_open and "non_exhaustive" not in json.dumps(item["attrs"]):
            yield f"{kind} {path} is exactly {', '.join(member['name'] for member in members)}"
        for member in members:
            yield from self.member(member, path)
        yield from self.implementations(inner.get("impls", []))

    def implementations(self, keys: list[int]) -> Iterator[str]:
        for block in (item["inner"]["impl"] for item in self.items(keys)):
            trait, subject = self.text(block["trait"]), self.text(block["for"])
            if block["blanket_impl"] or block["is_negative"] or trait in UNSTABLE_TRAITS:
                continue
            if block["is_synthetic"] and trait in AUTO_TRAITS:
                yield f"impl {trait} for {subject}"
                continue
            head = f"impl{self.generics(block)} {trait + ' for ' if trait else ''}{subject}"
            members = self.items(block["items"])
            if trait:
                yield head
                members = [member for member in members if "assoc_type" in member["inner"]]
            for member in members:
                yield from (f"{head} {{ {line} }}" for line in self.lines(member, member["name"]))


def interface(checkout: Path) -> set[str]:
    target = HERE.parent / os.environ.get("CARGO_TARGET_DIR", "target")
    subprocess.run(
        ["cargo", "doc", "--locked", "--workspace", "--lib", "--no-deps", "--target-dir", target],
        cwd=checkout,
        env=os.environ
        | {"RUSTDOC": str(HERE / "rustdoc-json"), "RUSTDOCFLAGS": "--cap-lints=allow"},
        check=True,
    )
    crates = {name: Crate(target / "doc" / f"{name}.json") for name in CRATES}
    return {line for name, crate in crates.items() for line in crate.lines(crate.root, name)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", type=Path, metavar="CHECKOUT", help="of a new release")
    release = parser.parse_args().record
    if release:
        RELEASED.write_text("".join(f"{line}\n" for line in sorted(interface(release))))
        return
    released = set(RELEASED.read_text().splitlines())
    if lost := released - interface(HERE.parent):
        sys.exit("\n".join(["The released interface had these, which are gone:", *sorted(lost)]))


if __name__ == "__main__":
    main()
