"""Games from Python: PettingZoo's envs as people have them, self-play and opponents."""

import threading
from pathlib import Path

import pettingzoo
import pytest
import thorndike as td
from pettingzoo.classic.tictactoe import tictactoe
from small_envs import EVALUATION, PPO, Walk, train, weights

SELF_PLAY = {"snapshots": 2, "every": td.Steps(64)}
ID = "classic/tictactoe-v3"


def make():
    return pettingzoo.make("aec", ID)


def self_play(env, **settings):
    return train(env, num_envs=2, self_play=SELF_PLAY, **settings)


def test_every_form_of_a_game_gives_one_run():
    forms = [
        (td.envs.TicTacToe(), 0),
        (td.envs.PettingZoo(ID), 0),
        (td.envs.PettingZoo(maker=tictactoe.env, args={"screen_height": 5}), 0),
        (tictactoe, 0),
        (tictactoe.raw_env, 0),
        (make, 0),
        (make, 2),
    ]
    assert len({weights(self_play(env, workers=count)) for env, count in forms}) == 1


def test_what_a_script_registers_reaches_the_workers(script):
    printed = script("""
        import pettingzoo
        import thorndike as td
        from pettingzoo.classic.rps.rps import raw_env
        from pettingzoo.utils import aec_to_parallel
        from small_envs import train

        pettingzoo.register("parallel", "short-v0", lambda: aec_to_parallel(raw_env(max_cycles=3)))
        print(train(td.envs.PettingZoo("short-v0"), workers=1).evaluation["length_mean"])
    """)
    assert printed == "3.0\n"


@pytest.mark.parametrize("settings", [{}, {"self_play": SELF_PLAY}])
def test_a_functions_run_resumes_exactly_and_is_recorded(settings):
    whole = train(make, steps=256, **settings)
    train(make, steps=128, out="run", **settings)
    run = train(make, steps=256, out="run", resume=True, **settings)
    assert weights(run) == weights(whole) and run.summary["inexact"] == []
    assert run.record_gif("game.gif").stat().st_size > 0


def test_one_object_is_trained_on_and_left_open():
    env = make()
    env.close = lambda: pytest.fail("it was closed")
    run = td.train(env, PPO, 64, quiet=True, evaluation=EVALUATION | {"env": make})
    assert run.evaluation["team_return"] == 0


def test_a_policy_plays_pettingzoos_observations_legally():
    policy, env = (
        self_play(td.envs.ConnectFour()).policy,
        pettingzoo.make("aec", "classic/connect_four"),
    )
    for _ in range(20):
        env.reset()
        while not any(env.terminations.values()):
            observation = env.last()[0]
            action, _ = policy.predict(observation, deterministic=False)
            assert observation["action_mask"][action]
            env.step(action)


def test_an_opponent_is_a_name_a_path_or_a_policy():
    first = self_play(td.envs.TicTacToe(), out="first")

    def scores(opponent):
        evaluation = EVALUATION | {"opponent": opponent, "episodes": 20, "opening_moves": 2}
        return self_play(td.envs.TicTacToe(), seed=1, evaluation=evaluation).evaluation

    assert scores(td.Policy("first")) == scores(first.policy) != scores(td.Random())
    assert scores("Random") == scores(None)
    settings = [path.read_text() for path in Path("runs").glob("*/experiment.ron")]
    assert any(f'Policy("{Path("first").absolute()}")' in text for text in settings)


def test_an_exception_in_a_game_is_raised_as_itself():
    class Broken(tictactoe.raw_env):
        def step(self, action):
            raise KeyError("no such square")

    with pytest.raises(KeyError, match="no such square"):
        train(Broken)


@pytest.mark.parametrize(
    ("env", "settings", "problem"),
    [
        (lambda: Walk(), {"self_play": {}}, "^self_play: needs a game"),
        (make, {"self_play": {"snapshot": 2}}, "did you mean `snapshots`"),
        (td.envs.PettingZoo(maker=Walk), {}, "give it to `td.envs.Gymnasium`"),
        (td.envs.PettingZoo(maker=lambda: Walk()), {}, "must return a `pettingzoo.AECEnv`"),
        (td.envs.Gymnasium(maker=tictactoe.env, args={"screen_height": 5}), {}, "a `PettingZoo`"),
        (lambda lock=threading.Lock(): make(), {"workers": 1}, "cannot be sent to workers"),  # noqa: B008
        (ID, {}, "name it in `PettingZoo`"),
    ],
)
def test_what_does_not_fit_is_refused(env, settings, problem):
    with pytest.raises(td.SettingError, match=problem):
        train(env, **settings)
    assert not Path("runs").exists()
