"""Gymnasium's own envs, with the real simulators."""

import subprocess
import sys

import pytest
from bridge_runs import TRAIN, logged, summary, train, weights
from PIL import Image, ImageSequence


@pytest.mark.parametrize(
    ("env", "workers"),
    [
        ('id: "CartPole-v1"', 3),
        ('id: "LunarLander-v3"', 2),
        ('id: "Hopper-v5"', 1),
        ('id: "Taxi-v4", args: {"max_episode_steps": 30}', 1),
        (
            'id: "ALE/Pong-v5", args: {"max_episode_steps": 150}, wrappers: ["AtariPreprocessing"]',
            1,
        ),
    ],
)
def test_a_run_resumed_on_workers_equals_an_unbroken_inline_one(tmp_path, env, workers):
    count = 2 if "Pong" in env else 4
    same = [f"num_envs={count}", "agent.batch_size=16"]
    steps = count * (64 if "Pong" in env else 160)
    train(tmp_path, env, *same, f"steps={steps}", out="whole")
    train(tmp_path, env, *same, f"steps={steps * 3 // 4}")
    _, errors = train(tmp_path, env, *same, f"steps={steps}", f"workers={workers}")
    assert "replayed" not in errors
    assert weights(tmp_path / "run") == weights(tmp_path / "whole")
    returns = [logged(tmp_path / run)["charts/episodic_return"] for run in ("run", "whole")]
    assert returns[0] == returns[1] and len(returns[0]) >= count
    if "Taxi" in env:
        assert min(returns[0]) == -30, "an illegal move would cost 10"


def test_blackjack_learns_to_beat_random_play(tmp_path):
    settings = ["steps=6000", "agent.optimizer.lr=0.01", "evaluation.episodes=1000"]
    train(tmp_path, 'id: "Blackjack-v1"', *settings)
    # Random play loses 0.39 a hand, and the best play 0.04.
    assert summary(tmp_path / "run")["return_mean"] > -0.2


def test_logs_keep_the_true_score_beneath_either_kind_of_wrapper(tmp_path):
    clipped = '("ClipReward", {"min_reward": 0, "max_reward": 0.5})'
    stacked = '("FrameStackObservation", {"stack_size": 2})'
    env = f'id: "CartPole-v1", wrappers: [{clipped}, {stacked}, "FlattenObservation"]'
    train(tmp_path, env, "wrappers=[ActionRepeat(2), TimeLimit(3), ClipReward(0.1)]")
    tags = logged(tmp_path / "run")
    assert set(tags["charts/episodic_return"]) == {6} and set(tags["charts/episodic_length"]) == {3}


def test_a_recording_shows_the_envs_own_pictures(tmp_path, monkeypatch):
    monkeypatch.setenv("THORNDIKE_PYTHON", sys.executable)
    train(tmp_path, 'id: "LunarLander-v3"')
    command = [TRAIN.with_name("thorndike"), "eval", "run", "--gif", "landing.gif"]
    subprocess.run(command, cwd=tmp_path, check=True)
    with Image.open(tmp_path / "landing.gif") as film:
        pictures = {picture.convert("RGB").tobytes() for picture in ImageSequence.Iterator(film)}
        assert (film.size, film.n_frames, len(pictures)) == ((600, 400), 21, 21)
