"""From the arguments of `train` to an experiment."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from thorndike_bridge.errors import Refusal

from . import _native
from ._errors import SettingError, check_names
from ._host import Host
from ._parts import Part, given, part
from ._policy import Policy
from ._ron import hints_of, record_in, write
from ._sources import Product, Source, source_of
from .settings import Agent, Gymnasium, Never, Settings

OPTIONS = ("out", "resume", "quiet", "callback", "branch_from")
# What workers are asked for by.
WORKER_SETTINGS = ("workers", "env_timeout")


@part
class StoredPolicy(Part, name="Policy", is_unnamed=True):
    value: Path


class Experiment:
    """Nothing is made or written until the settings have been read."""

    def __init__(
        self,
        env: Any,
        agent: Any,
        steps: Any,
        settings: dict[str, Any],
        out: Path | None,
        products: Mapping[str, Product],
    ) -> None:
        """`products` is what `find_products` has given, if anything."""
        check_names(settings, [*hints_of(Settings), *OPTIONS], "a run")
        is_file = isinstance(env, os.PathLike) or (isinstance(env, str) and env.endswith(".ron"))
        named = {"agent": agent, "steps": steps}
        if not is_file and (missing := [name for name, it in named.items() if it is None]):
            raise SettingError(f"{missing[0]}: it is needed, as in `train(env, td.Ppo(), 100_000)`")
        settings |= {name: value for name, value in named.items() if value is not None}
        self.sources = take_sources(settings, [] if is_file else [env], products)
        self.host = Host({path: it.given for path, it in self.sources.items() if it.given})
        # Policies that were given as objects, by the files that the settings name.
        self.policies: dict[Path, Policy] = {}
        if hasattr(settings.get("start_from"), "get_vec_normalize_env"):
            raise SettingError("start_from: give `td.from_sb3(model)` in place of the model")
        if isinstance(settings.get("start_from"), Policy):
            settings["start_from"] = self.file_for(settings["start_from"], "start", out)
        if isinstance(opponent := settings["evaluation"].get("opponent"), Policy):
            file = opponent._path or self.file_for(opponent, "opponent", out)
            settings["evaluation"]["opponent"] = StoredPolicy(file)

        hints = hints_of(Settings) | {"agent": Agent}
        if is_file:
            edits = list(changes(settings, hints, ""))
            self.native = self.host.call(lambda: _native.Experiment(self.host, "", env, edits))
        else:
            text = ", ".join(f"{k}: {write(v, hints.get(k), k)}" for k, v in settings.items())
            self.native = self.host.call(lambda: _native.Experiment(self.host, f"({text})"))
        self.resolved: dict[str, Any] = json.loads(self.native.to_json())
        self.check_objects()
        if any(self.resolved[name] for name in WORKER_SETTINGS):
            self.check_sendable()

    def file_for(self, policy: Policy, role: str, out: Path | None) -> Path:
        """It is named by its contents and lies beside the run, so a resume has the same setting."""
        digest = hashlib.sha256(policy.to_bytes()).hexdigest()[:12]
        parent = out.absolute().parent if out else Path("runs").absolute()
        self.policies[path := parent / f"{role}-{digest}.safetensors"] = policy
        return path

    @contextlib.contextmanager
    def starting(self) -> Iterator[None]:
        """Writes the policies that the run reads, and removes them if the run is refused."""
        with contextlib.ExitStack() as unless_started:
            for path, policy in self.policies.items():
                if not path.exists():
                    path.parent.mkdir(parents=True, exist_ok=True)
                    policy.save(path)
                    unless_started.callback(path.unlink, missing_ok=True)
            yield
            unless_started.pop_all()

    def check_objects(self) -> None:
        training, played = map(self.sources.get, ("env", "evaluation.env"))
        evaluation = self.resolved["evaluation"]
        if training and training.copies not in (None, self.resolved["num_envs"]):
            raise SettingError(
                f"num_envs: it is {self.resolved['num_envs']}, and the env that was given holds "
                f"{training.copies}; give a function that makes one copy"
            )
        if evaluation["every"] == "Never":
            return
        played = played or training
        if training and played and training.object is not None and played.object is training.object:
            raise SettingError(
                "evaluation.env: the env is one object, which is busy with training; give "
                "evaluation another, or give a function that makes the env"
            )
        if played and played.copies not in (None, evaluation["num_envs"]):
            raise SettingError(f"evaluation.num_envs: the env holds {played.copies}")
        if played and evaluation["episodes"] < (played.copies or 0):
            raise SettingError(
                f"evaluation.episodes: the vector env holds {played.copies} copies, and each "
                "must play at least one"
            )

    def find_products(self) -> dict[str, Product]:
        """Calls each function that takes nothing, for those that make vector envs or games."""
        found = {}
        for path, source in self.sources.items():
            takes_some = {"args", "index_arg", "vectorized"} & set(given(source.part))
            is_open = isinstance(source.part, Gymnasium) and not takes_some and not source.copies
            maker = source.given if is_open else None
            if maker and (product := self.host.product_of(maker)) != Product():
                found[path] = product
        return found

    def check_sendable(self) -> None:
        for path in self.host.makers:
            try:
                self.host.pack_env(path)
            except Refusal as refusal:
                raise SettingError(f"{path}: {refusal}") from None


def take_sources(
    settings: dict[str, Any], env: list[Any], products: Mapping[str, Product]
) -> dict[str, Source]:
    """Puts parts in place of the envs in `settings`, and adds what follows from them."""
    sources = {"env": source_of(env[0], "env", products.get("env", Product()))} if env else {}
    evaluation = settings.get("evaluation", {})
    if not isinstance(evaluation, Mapping):
        raise SettingError(
            f'evaluation: expected a dict, as in {{"every": td.Never()}}, but found {evaluation!r}'
        )
    evaluation = settings["evaluation"] = dict(evaluation)
    if evaluation.get("env") is not None:
        path = "evaluation.env"
        sources[path] = source_of(evaluation["env"], path, products.get(path, Product()))
        evaluation["env"] = sources[path].part
    if training := sources.get("env"):
        settings["env"] = training.part
        if training.copies:
            settings.setdefault("num_envs", training.copies)
        if training.object is not None and not evaluation:
            evaluation["every"] = Never()
    if (played := sources.get("evaluation.env", training)) and played.copies:
        evaluation.setdefault("num_envs", played.copies)
    # On a worker, code would change its own copy of whatever it shares with the caller.
    is_code = any(source.is_code for source in sources.values())
    if is_code and "workers" not in settings and settings.get("env_timeout") is None:
        settings["workers"] = 0
    return sources


def changes(
    settings: Mapping[str, Any], hints: dict[str, Any], prefix: str
) -> Iterator[tuple[str, str]]:
    """Each setting by its path. A dict changes only the settings that it has."""
    for name, value in settings.items():
        record, path = record_in(hints.get(name)), prefix + name
        if record and isinstance(value, Mapping):
            check_names(value, hints_of(record), f"`{path}`")
            yield from changes(value, hints_of(record), f"{path}.")
        else:
            yield path, write(value, hints.get(name), path)
