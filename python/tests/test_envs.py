"""Envs as people have them, and what becomes of their faults."""

import os
import random
import threading
import traceback
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import thorndike as td
from gymnasium.spaces import Discrete
from gymnasium.wrappers import NormalizeObservation
from small_envs import EVALUATION, PPO, Sampled, Walk, at_call, train, weights


def test_what_a_script_defines_and_registers_reaches_the_workers(script):
    printed = script("""
        from random import random
        import gymnasium as gym
        from small_envs import Walk, train, weights

        class Mine(Walk):
            def observe(self):
                return super().observe() + random()

        gym.register("ByClass-v0", entry_point=Mine)
        gym.register("ByName-v0", entry_point="__main__:Mine")
        forms = [(Mine, 0), (Mine, 2), ("ByClass-v0", 1), ("ByName-v0", 1), ("ByName-v0", 0)]
        print(len({weights(train(env, num_envs=2, workers=count)) for env, count in forms}))
    """)
    assert printed == "1\n"


def test_an_env_that_draws_only_in_reset_is_the_same_on_workers():
    class Still(Walk):
        def observe(self):
            if self.time == 0:
                self.start = np.float32([random.random(), np.random.normal(), 0])
            return self.start

    assert len({weights(train(Still, num_envs=4, workers=count)) for count in (0, 1, 2)}) == 1


def test_a_figure_that_is_not_finite_gets_a_warning():
    with pytest.warns(td.RunWarning, match="reported `gap` as NaN or infinite"):
        train(lambda: Sampled(Discrete(2), Discrete(2), {"gap": np.nan}), steps=1)


def test_a_function_steps_here_unless_workers_are_asked_for():
    def make():
        return Walk(lambda: Path(f"{os.getpid()}.pid").touch())

    train(make, num_envs=64, steps=1)
    assert [path.stem for path in Path().glob("*.pid")] == [str(os.getpid())]
    train(make, num_envs=2, steps=1, workers=2)
    assert len(list(Path().glob("*.pid"))) >= 3


def test_a_maker_takes_the_settings_of_a_named_env():
    made = []

    def make(rank, size):
        made.append((rank, size))
        return Walk()

    train(td.envs.Gymnasium(maker=make, index_arg="rank", args={"size": (1, 2)}), num_envs=2)
    assert set(made) == {(0, (1, 2)), (1, (1, 2)), (2, (1, 2))}


def test_one_object_is_trained_on_and_left_open():
    env, steps = Walk(lambda: steps.append(1)), []
    env.close = lambda: pytest.fail("it was closed")
    with td.Run(env, PPO, 128, quiet=True) as run:
        run.learn(32)
        time = env.time
        run.set_parameter("level", 2)
        assert env.time == time
        with pytest.raises(td.SettingError, match="levle"):
            run.set_parameter("levle", 2)
        run.learn()
    assert (len(steps), env.level, run.summary["return_mean"]) == (128, 2, None)
    for played in (Walk(), Walk):
        assert train(env, evaluation=EVALUATION | {"env": played}).evaluation["length_mean"] == 9


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"num_envs": 2}, "num_envs: it is 2"),
        ({"evaluation": {"episodes": 3}}, "evaluation.env: the env is one object"),
        ({"callback": print}, "callback: it follows each evaluation"),
    ],
)
def test_what_one_object_cannot_do_is_refused(settings, problem):
    with pytest.raises(td.SettingError, match=problem):
        td.train(Walk(), PPO, 64, **settings)


def test_a_function_that_gives_no_new_env_is_refused():
    env = Walk()
    for maker, problem in [
        (lambda: env, "the same env twice"),
        (lambda: None, "must return a `gymnasium.Env`"),
        (3, "expected a Gymnasium id"),
    ]:
        with pytest.raises(td.SettingError, match=problem):
            train(maker)
    assert not Path("runs").exists()


def test_a_vector_env_gives_the_weights_of_its_id():
    named = train(td.envs.Gymnasium("CartPole-v1", vectorized=True), num_envs=4)
    given = td.train(gym.make_vec("CartPole-v1", 4, "vector_entry_point"), PPO, 256, quiet=True)
    assert weights(given) == weights(named)


@pytest.mark.filterwarnings("ignore:.*starts new episodes")
def test_a_function_may_make_a_vector_env():
    def make():
        return gym.vector.SyncVectorEnv([Walk] * 2)

    assert train(make, out="run").evaluation["length_mean"] == 9
    assert train(make, steps=320, out="run", resume=True, workers=1).steps == 320
    with pytest.raises(td.SettingError, match="num_envs: it is 3"):
        train(make, num_envs=3)


def test_a_function_in_one_of_gymnasiums_wrappers_draws_from_its_copys_generator():
    def make():
        return gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda _: np.random.rand())

    with pytest.warns(td.RunWarning, match="TransformReward"):
        assert len({weights(train(make, num_envs=2, workers=count)) for count in (0, 2)}) == 1


@pytest.mark.parametrize("mode", list(gym.vector.AutoresetMode))
@pytest.mark.parametrize("kind", [gym.vector.SyncVectorEnv, gym.vector.AsyncVectorEnv])
def test_vector_envs_train_and_evaluate(kind, mode):
    envs = [kind([Walk] * count, autoreset_mode=mode) for count in (3, 2)]
    run = train(envs[0], evaluation={"env": envs[1], "episodes": 4})
    assert (run.steps, run.evaluation["length_mean"]) == (288, 9)
    for env in envs:
        assert not env.closed
        env.close()


class Broken(Exception):
    """Pickle cannot make it again from its `args`."""

    def __init__(self, code, place):
        super().__init__(f"{code} at {place}")
        self.code = code


def break_down():
    raise Broken(7, "the wheel")


@pytest.mark.parametrize("workers", [0, 1])
def test_an_envs_exception_is_itself_and_the_checkpoint_stays(workers):
    settings = {"out": "run", "checkpoint": {"every": td.Steps(64)}, "workers": workers}
    with pytest.raises(Broken, match="7 at the wheel") as caught:
        train(lambda: Walk(at_call(100, break_down)), **settings)
    shown = "".join(traceback.format_exception(caught.value))
    assert caught.value.code == 7
    assert "in break_down" in shown
    assert "The checkpoint of step 64 is kept" in shown
    assert weights(train(lambda: Walk(at_call(0, print)), resume=True, **settings)) == weights(
        train(Walk)
    )


def test_an_exception_from_making_or_evaluating_is_itself():
    with pytest.raises(Broken):
        train(break_down)
    with pytest.raises(Broken):
        train(Walk, evaluation={"env": lambda: Walk(break_down)})
    with pytest.raises(td.SettingError, match=r"env\.args") as caught:
        train(td.envs.Gymnasium("CartPole-v1", args={"colour": 1}))
    assert isinstance(caught.value.__cause__, TypeError)


def test_an_env_is_restarted_with_a_warning():
    fault = at_call(50, break_down)
    with pytest.warns(td.RunWarning, match="env restart 1 of 1") as caught:
        run = train(lambda: Walk(fault), env_restarts=1)
    assert (run.summary["status"], caught[0].filename) == ("finished", train.__code__.co_filename)


def test_an_env_that_cannot_be_sent_says_what_to_do():
    lock = threading.Lock()
    with pytest.raises(
        td.SettingError, match=r"env: it cannot be sent to workers.*lock.*workers=0"
    ):
        train(lambda: Walk(lock.locked), workers=1)
    assert not Path("runs").exists()
    assert train(lambda: Walk(lock.locked), num_envs=2).steps == 256


def test_a_wrong_observation_and_a_crashed_worker_are_named():
    class Wide(Walk):
        def observe(self):
            return np.zeros(3 + (self.time == 4))

    with pytest.raises(td.RunError, match=r"the observation has shape \(4,\)"):
        train(Wide)
    with pytest.raises(td.RunError, match="exit status: 3"):
        train(lambda: Walk(lambda: os._exit(3)), workers=1)


class Fee(gym.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward - 2, *rest


@pytest.mark.parametrize(
    ("make", "warning"),
    [
        (lambda: Fee(gym.wrappers.ClipReward(Walk(), -9, 9)), "leave out whatever `Fee` does"),
        (
            lambda: gym.vector.SyncVectorEnv([lambda: gym.wrappers.NormalizeReward(Walk())] * 2),
            "copies have `NormalizeReward`",
        ),
        (
            lambda: gym.make_vec("CartPole-v1", 2, "async", wrappers=[NormalizeObservation]),
            "copies have `NormalizeObservation`",
        ),
    ],
)
def test_a_wrapper_that_the_score_cannot_account_for_is_warned_of(make, warning):
    with pytest.warns(td.RunWarning, match=warning):
        train(make, evaluation={"every": td.Never()})
