"""Training: a whole run, or one that the caller advances."""

from __future__ import annotations

import csv
import inspect
import re
import weakref
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from thorndike_bridge.errors import Refusal
from thorndike_bridge.hosted import find_parameter
from thorndike_bridge.scores import layers

from ._errors import RunError, SettingError
from ._experiment import Experiment
from ._interrupts import Interrupts
from ._parts import DEFAULT
from ._policy import Policy, load
from ._session import Session
from .settings import Agent, Env, Settings

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

MOST_STEPS = 2**64 - 1
# Only calling a function shows that it makes a vector env or a game. Until then it is taken to make
# one Gymnasium env, and these are the refusals that follow if it does not.
OTHER_KIND = re.compile(
    r"returned a (vector|PettingZoo) env|env\.vectorized: was true|was `?PettingZoo|needs a game"
)


class Run:
    """A run that has not been trained yet. It takes the arguments of `train`.

    `learn` advances it, and `close`, or the end of a `with` block, ends it with a checkpoint. It
    belongs to the thread that opened it.
    """

    def __init__(
        self,
        env: Env | PathLike[str],
        agent: Agent | None = None,
        steps: int | None = None,
        *,
        out: str | PathLike[str] | None = None,
        resume: bool = False,
        quiet: bool = False,
        callback: Callable[[Run], object] | None = None,
        branch_from: str | PathLike[str] | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        if callback is not None and not callable(callback):
            raise SettingError(f"callback: expected a function of the run, but found {callback!r}")
        for name, flag in (("resume", resume), ("quiet", quiet)):
            if flag not in (True, False):
                raise SettingError(f"{name}: expected True or False, but found {flag!r}")
        folder, origin = as_path(out, "out"), as_path(branch_from, "branch_from")
        self._callback = callback
        self._snapshot: tuple[int, Policy] | None = None
        options = folder, origin, bool(resume), bool(quiet)
        experiment = Experiment(env, agent, steps, dict(settings), folder, {})
        try:
            self._open(experiment, options)
        except SettingError as error:
            if not OTHER_KIND.search(str(error)) or not (products := experiment.find_products()):
                raise
        else:
            return
        self._open(Experiment(env, agent, steps, dict(settings), folder, products), options)

    def _open(
        self, experiment: Experiment, options: tuple[Path | None, Path | None, bool, bool]
    ) -> None:
        if self._callback and experiment.resolved["evaluation"]["every"] == "Never":
            raise SettingError(
                "callback: it follows each evaluation, and this run has none; give `evaluation` "
                "an env and an interval, or call `Run.learn` in a loop"
            )
        with experiment.starting():
            self._experiment, self._session = experiment, Session(experiment, *options)
        weakref.finalize(self, self._session.abandon)

    def learn(self, steps: int | None = None) -> Self:
        """Trains for at least `steps` more, up to the run's total; by default, to its end.

        Ctrl-C ends the run with a checkpoint, and raises `KeyboardInterrupt`.
        """
        session = self._session
        until = MOST_STEPS if steps is None else min(self.steps + as_count(steps), MOST_STEPS)
        if session.summary and session.summary["status"] == "finished":
            return self
        try:
            while self.steps < until:
                is_evaluated = session.call("learn", lambda run: run.advance(until))
                if is_evaluated and self._callback:
                    verdict = self._callback(self)
                    if verdict is not None and not verdict and session.native:
                        self.stop()
                if session.summary:
                    break
        except KeyboardInterrupt:
            self.close()
            raise
        return self

    def stop(self) -> None:
        """Ends the run as finished at this step, with an evaluation unless it just had one."""
        self._session.call("stop", lambda run: run.stop())
        self.close()

    def close(self) -> None:
        """Ends the run with a checkpoint. If it has steps left, `resume=True` goes on with it."""
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def steps(self) -> int:
        """The env steps so far, summed over envs."""
        return self._session.steps

    @property
    def folder(self) -> Path:
        """Where its logs, checkpoints and policies are."""
        return self._session.folder

    @property
    def evaluation(self) -> dict[str, float]:
        """The last value of each `eval/` tag, without the prefix. It starts empty."""
        return dict(self._session.evaluation)

    @property
    def summary(self) -> dict[str, Any]:
        """Its `summary.json`. Until it has ended, only `status`, `steps` and `evaluation`."""
        going = {"status": "running", "steps": self.steps, "evaluation": self.evaluation}
        return dict(self._session.summary or going)

    @property
    def policy(self) -> Policy:
        """A snapshot, which further training does not change."""
        if self._snapshot is None or self._snapshot[0] != self.steps:
            if self._session.native:
                policy = Policy(self._session.call("take the policy", lambda run: run.policy()))
            else:
                policy = load(self._absolute_folder())
            self._snapshot = self.steps, policy
        return self._snapshot[1]

    def metrics(self) -> dict[str, list[Any]]:
        """Every logged number, in the columns `step`, `tag` and `value`, as pandas takes them."""
        if self._session.native:
            self._session.call("read the metrics", lambda run: run.flush())
        with (self._absolute_folder() / "metrics.csv").open(newline="", encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        kinds = {"step": int, "tag": str, "value": float}
        return {name: [kind(row[name]) for row in rows] for name, kind in kinds.items()}

    def log(self, tag: str, value: float) -> None:
        """Logs a number at the present step, to TensorBoard and to `metrics.csv`."""
        self._session.call("log", lambda run: run.log(tag, value))

    def set_parameter(self, name: str, value: float) -> None:
        """Sets this attribute of each env before each of its resets, in evaluation too."""
        # The trainer tries a new name on a spare copy, and an object has none.
        source = self._experiment.sources.get("env")
        if source and source.object is not None:
            try:
                find_parameter(layers(source.object), name)
            except Refusal as refusal:
                raise SettingError(f"parameters.{name}: {refusal}") from None
        self._session.call("set a parameter", lambda run: run.set_parameter(name, value))

    def parameter(self, name: str) -> float | None:
        """What `set_parameter` last set, here or before a resume."""
        return self._session.call("read a parameter", lambda run: run.parameter(name))

    def record_gif(self, path: str | PathLike[str], best: bool = False) -> Path:
        """Records an evaluation episode of the last or the best policy, once the run has ended."""
        if self._session.native:
            raise RunError("cannot record: the run is going on; close it first")
        experiment, folder = self._experiment, self._absolute_folder()
        with Interrupts():
            experiment.host.call(lambda: experiment.native.record_gif(folder, best, path))
        return Path(path)

    def _absolute_folder(self) -> Path:
        return self._session.cwd / self.folder

    def __repr__(self) -> str:
        return f"<Run in {self.folder}: {self.summary['status']}, {self.steps:,} steps>"


def train(
    env: Env | PathLike[str],
    agent: Agent | None = None,
    steps: int | None = None,
    *,
    out: str | PathLike[str] | None = None,
    resume: bool = False,
    quiet: bool = False,
    callback: Callable[[Run], object] | None = None,
    branch_from: str | PathLike[str] | None = None,
    **settings: Unpack[Settings],
) -> Run:
    """Trains `agent` for `steps` env steps, and returns the ended run.

    Args:
        env: A Gymnasium id, a function or class that makes an env, one env, a vector env, or one
            of `thorndike.envs`. A PettingZoo env is given in the same ways, or by its module. Or
            the path of an experiment file, which the others then change.
        agent: Such as `Ppo()`.
        steps: The env steps in all, summed over envs.
        out: The run's folder; by default, a new one in `runs/`.
        resume: Whether to go on from the last checkpoint in `out`, if there is one.
        quiet: Whether to show no progress.
        callback: Called with the run after each evaluation. Returning `False` stops the run.
        branch_from: The folder of another run, whose last checkpoint this one begins with.
        settings: Any other setting of an experiment file, such as `num_envs` or `evaluation`.
    """
    with Run(
        env,
        agent,
        steps,
        out=out,
        resume=resume,
        quiet=quiet,
        callback=callback,
        branch_from=branch_from,
        **settings,
    ) as run:
        return run.learn()


def spell_out_settings(function: Any) -> None:
    """Jupyter completes from a signature, and does not look into `Unpack`."""
    signature = inspect.signature(function)
    *named, _ = signature.parameters.values()
    named += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=DEFAULT)
        for name in Settings.__annotations__
    ]
    function.__signature__ = signature.replace(parameters=named)


spell_out_settings(train)
spell_out_settings(Run.__init__)


def as_path(value: Any, name: str) -> Path | None:
    try:
        return None if value is None else Path(value)
    except TypeError:
        raise SettingError(f"{name}: expected a path, but found {value!r}") from None


def as_count(steps: Any) -> int:
    is_whole = hasattr(steps, "__index__") or (isinstance(steps, float) and steps.is_integer())
    if not is_whole or steps < 0:
        raise SettingError(f"steps: expected a whole number from 0, but found {steps!r}")
    return int(steps)
