"""Scores that can be trusted, on envs that are not stateless, cheap or written by the book."""

import json
import re

import pytest
from bridge_runs import evaluated, logged, own, summary, thorndike, train


def life(folder):
    """What each `Counted` did, with its rank and its resets so far."""
    lines = map(str.split, (folder / "life.txt").read_text().splitlines())
    return [(what, int(rank), int(resets)) for what, rank, resets in lines]


@pytest.mark.parametrize("workers", ["0", "2", "None"])
def test_an_env_that_goes_through_its_cases_is_scored_on_all_of_them(tmp_path, workers):
    train(tmp_path, own("Playlist"), f"workers={workers}", "evaluation=(every: Steps(128))")
    assert logged(tmp_path / "run")["eval/return_mean"] == [9.5, 9.5]
    assert logged(tmp_path / "run")["charts/episodic_return"][:8] == [0] * 4 + [1] * 4
    assert evaluated(tmp_path)["returns"] == list(range(20))
    assert evaluated(tmp_path, "--set", "evaluation.num_envs=2")["return_mean"] == 4.5


def test_success_is_a_share_of_episodes(tmp_path):
    out, _ = train(tmp_path, own("AlwaysWins"), 'evaluation.best_by="success_rate"')
    tags = logged(tmp_path / "run")
    assert tags["charts/success_rate"] == tags["eval/success_rate"] == [1] and "100% success" in out
    assert summary(tmp_path / "run")["evaluation"]["success_rate"] == 1
    report = evaluated(tmp_path)
    assert (report["success_rate"], report["info"]) == (1, {})
    assert "1.00" in thorndike(tmp_path, "compare", "run", "--metric", "success_rate")[0]


def test_an_episode_that_says_nothing_of_success_has_failed(tmp_path):
    train(tmp_path, own("SpeaksOfSuccess"), "evaluation.episodes=8")
    tags = logged(tmp_path / "run")
    assert tags["charts/success_rate"] == tags["eval/success_rate"] == [0.25]
    assert tags["eval/info/return_mean"] == [5] and len(tags["eval/return_mean"]) == 1


def test_the_best_policy_is_chosen_by_the_figure_that_is_named(tmp_path):
    falling = 'parameters={"level": Linear(start: 8, end: 0)}'
    settings = [falling, "evaluation.every=Steps(64)", 'evaluation.best_by="level"']
    train(tmp_path, own("Counted"), *settings)
    assert logged(tmp_path / "run")["eval/level"] == [6, 4, 2, 0]
    assert evaluated(tmp_path, "--best")["info"]["level"] == 6
    assert evaluated(tmp_path)["info"] == {"level": 0, "is_whole": 1, "rank": -1}
    assert evaluated(tmp_path, "--set", "parameters.level=2.5")["info"]["level"] == 2.5

    _, errors = train(tmp_path, own("Cue"), 'evaluation.best_by="profit"', out="other", status=1)
    assert "evaluation.best_by: there is no `profit`, only `return_mean`" in errors


def test_an_env_of_which_only_one_can_be_open_trains_with_no_evaluation(tmp_path):
    one = ["num_envs=1", "agent.batch_size=8", "workers=None"]
    _, errors = train(tmp_path, own("OneSeat"), *one, status=1)
    assert "BlockingIOError" in errors and "evaluation: (every: Never)" in errors
    out, _ = train(tmp_path, own("OneSeat"), *one, "evaluation.every=Never")
    run = summary(tmp_path / "run")
    assert (run["status"], run["return_mean"], run["evaluation"]) == ("finished", None, {})
    assert "not evaluated" in out and not (tmp_path / "run" / "best.safetensors").exists()
    assert evaluated(tmp_path)["length_mean"] == 10


def test_one_spare_copy_is_made_and_no_other_is_probed(tmp_path):
    settings = ["num_envs=2", "workers=None", "agent.batch_size=8", "evaluation.every=Steps(64)"]
    train(tmp_path, own("Counted", 'index_arg: "rank"'), *settings, "evaluation.episodes=3")
    made = [rank for what, rank, _ in life(tmp_path) if what == "made"]
    assert sorted(made) == [0, 0, 1, 2, 2, 2, 2]
    assert [what for what, *_ in life(tmp_path)[:2]] == ["made", "closed"]
    # Each has one reset for each episode that it ended, and its first.
    closed = [(rank, resets) for what, rank, resets in life(tmp_path)[2:] if what == "closed"]
    assert sorted(closed) == [(0, 13), (1, 13), *[(2, 4)] * 4]


def test_a_costly_env_is_given_time_to_close_and_that_time_is_counted(tmp_path):
    settings = ["num_envs=1", "agent.batch_size=8", "evaluation.every=Steps(64)", "workers=None"]
    out, errors = train(tmp_path, own("Costly"), *settings)
    assert errors.split() == ["made", "saved", "made", *["made", "saved"] * 4, "saved"]
    wall = summary(tmp_path / "run")["wall_seconds"]
    assert wall > 33 and f"in {wall:.1f} s" in out


def test_evaluation_plays_its_own_env_and_eval_can_change_it(tmp_path):
    train(tmp_path, own("Counted", 'args: {"pay": 2}'), "evaluation.env.args.pay=3")
    tags = logged(tmp_path / "run")
    assert set(tags["charts/episodic_return"]) == {20} and tags["eval/return_mean"] == [30]
    assert evaluated(tmp_path)["return_mean"] == 30
    for path in ("env", "evaluation.env"):
        assert evaluated(tmp_path, "--set", f"{path}.args.pay=4")["return_mean"] == 40
    assert evaluated(tmp_path, "--set", "wrappers=[TimeLimit(2)]")["return_mean"] == 6
    for setting, cause in [
        ("agent.gamma=0.5", "it would change no score"),
        ("env.args.wide=true", "its actions are Discrete(3), and the policy's are Discrete(2)"),
        ("env.args.csv=data/test.csv", """as in --set env.args.csv='"data/test.csv"'"""),
    ]:
        assert cause in thorndike(tmp_path, "eval", "run", "--set", setting, status=2)[1]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("evaluation.env.args.wide=true", "evaluation.env: its actions are Discrete(3)"),
        ("evaluation.env.args.splot=1", "evaluation.env.args: Python raised TypeError"),
        ('evaluation.parameters={"levle": 1}', "evaluation.parameters.levle: neither the env"),
        ("evaluation.wrappers=[TimeLimit(0)]", "evaluation.wrappers.0: must be at least 1"),
    ],
)
def test_an_evaluation_that_cannot_work_is_refused_before_training(tmp_path, setting, cause):
    assert cause in train(tmp_path, own("Counted"), setting, status=2)[1]
    assert not (tmp_path / "run").exists()


def test_a_policy_that_must_be_random_is_scored_by_sampling(tmp_path):
    settings = [
        "steps=4000",
        "agent.optimizer.lr=0.005",
        "evaluation=(every: AtEnd, episodes: 200)",
    ]
    train(tmp_path, own("Aliased"), *settings, "evaluation.sample=true")
    score = summary(tmp_path / "run")["return_mean"]
    assert -18 < score < -10 and evaluated(tmp_path)["return_mean"] == score
    assert evaluated(tmp_path, "--set", "evaluation.sample=false")["return_mean"] == -100


def test_scores_come_from_beneath_rescaling_that_the_env_was_made_with(tmp_path):
    train(tmp_path, own("NormalisedInside"), "evaluation.episodes=5")
    tags = logged(tmp_path / "run")
    assert all(score in range(11) for score in tags["charts/episodic_return"])
    assert all(score in range(11) for score in evaluated(tmp_path)["returns"])
    assert "has `TransformReward` in it" in train(tmp_path, own("ScaledInside"), out="other")[1]


def test_an_env_that_reseeds_itself_is_made_to_repeat_or_is_said_not_to(tmp_path):
    _, errors = train(tmp_path, own("Reseeds"), "evaluation.episodes=4")
    assert errors.count("would not repeat its episodes") == 1
    assert evaluated(tmp_path)["return_mean"] == summary(tmp_path / "run")["return_mean"]
    assert "does not repeat" not in thorndike(tmp_path, "eval", "run")[1]
    train(tmp_path, own("Reseeds", 'args: {"beyond_reach": true}'), out="other")
    assert "does not repeat the run's own score" in thorndike(tmp_path, "eval", "other")[1]


def test_a_long_evaluation_shows_its_progress_and_is_warned_of_early(tmp_path):
    setting = "evaluation=(every: AtEnd, episodes: 2, max_episode_steps: 100_000)"
    _, errors = train(tmp_path, 'id: "CliffWalking-v1"', "steps=32", setting, quiet=False)
    assert "evaluation.max_episode_steps: an episode has run for 10000 steps" in errors
    assert re.search(r"evaluating: [01]/2 episodes in [\d,]+ steps", errors)
    score = json.dumps(summary(tmp_path / "run")["return_mean"])
    assert f"evaluation {score}" in errors
