"""Gymnasium's vector envs: no transition spans two episodes, in any auto-reset mode."""

import numpy as np
import pytest
from bridge_runs import evaluated, logged, summary, thorndike, train, weights
from safetensors.numpy import load_file

MODES = ["NextStep", "SameStep", "Disabled"]
DQN = """agent=Dqn(network: [], gamma: 0.5, learning_starts: 30, train_every: 2, batch_size: 32,
    target: Copy(every: 60), epsilon: 1.0, loss: Mse, n_step: %d, replay: %s(capacity: 500),
    optimizer: Adam(lr: Linear(start: 0.05, end: 0.0)))"""


def chains(mode, more=""):
    return f'id: "vector_envs:Chains-v0", vectorized: true, args: {{"mode": "{mode}", {more}}}'


def values(run, name="0"):
    """Of each place, from a network with no hidden layer."""
    arrays = load_file(run / "policy.safetensors")
    return arrays[f"{name}.weight"] + arrays[f"{name}.bias"][:, None]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("n_step", "replay"), [(1, "Uniform"), (3, "Prioritized")])
def test_dqn_finds_the_true_values(tmp_path, mode, n_step, replay):
    train(tmp_path, chains(mode), "num_envs=3", "workers=2", "steps=3000", DQN % (n_step, replay))
    assert np.allclose(values(tmp_path / "run")[:, :4], [1.875, 1.75, 1.5, 1], atol=0.02)
    tags = logged(tmp_path / "run")
    assert tags["charts/episodic_return"] == tags["charts/episodic_length"]
    assert set(tags["charts/episodic_length"]) == {2, 3, 4}
    assert set(tags["charts/success_rate"]) == {1} and set(tags["episode/place"]) == {4}
    assert summary(tmp_path / "run")["return_mean"] == 4


@pytest.mark.parametrize("mode", MODES)
def test_a_truncated_episode_is_valued_by_its_own_last_observation(tmp_path, mode):
    env = chains(mode, '"truncates": true')
    train(tmp_path, env, "num_envs=3", "steps=3000", DQN % (1, "Uniform"))
    learned = values(tmp_path / "run")
    # The last place is never acted in, so its value is whatever the weights happen to give it.
    assert np.allclose(learned[:, 3], 1 + 0.5 * learned[:, 4].max(), atol=0.02)
    assert abs(learned[:, 4].max() - learned[:, :3].max(0)).min() > 0.1, "a first place is a decoy"


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("network", ["[]", "[Gru(4)]"])
def test_ppo_obeys_masks_and_learns_no_value_from_idle_steps(tmp_path, mode, network):
    agent = f"""agent=Ppo(network: {network}, gamma: 0.5, rollout_steps: 16, batch_size: 48,
        epochs: 8, max_grad_norm: None, optimizer: Adam(lr: Linear(start: 0.05, end: 0.0)))"""
    train(tmp_path, chains(mode, '"masked": true'), "num_envs=3", "steps=2400", agent)
    tags = logged(tmp_path / "run")
    assert tags["losses/explained_variance"][-1] > 0.99
    if network == "[]":
        critic = values(tmp_path / "run", "training.critic.0")
        assert np.allclose(critic[0, :4], [1.875, 1.75, 1.5, 1], atol=0.03)


@pytest.mark.parametrize("mode", MODES)
def test_a_time_limit_from_outside_cuts_each_copy_alone(tmp_path, mode):
    settings = ["num_envs=3", "steps=3000", "wrappers=[TimeLimit(3)]", DQN % (1, "Uniform")]
    train(tmp_path, chains(mode, '"masked": true'), *settings, "evaluation.num_envs=3")
    assert set(logged(tmp_path / "run")["charts/episodic_length"]) == {2, 3}
    legal = values(tmp_path / "run")[[0, 1, 0, 1], range(4)]
    assert np.allclose(legal, [1.875, 1.75, 1.5, 1], atol=0.02)
    assert sorted(evaluated(tmp_path, "--episodes", "6")["returns"]) == [2, 2, 3, 3, 3, 3]


@pytest.mark.parametrize(
    ("env", "setting", "status", "cause"),
    [
        (chains("SameStep", '"says": "NextStep"'), "seed=0", 1, "gives a final observation"),
        (chains("NextStep"), "wrappers=[ActionRepeat(2)]", 2, "steps all of its copies at once"),
        (chains("NextStep"), 'env.index_arg="rank"', 2, "env.index_arg: one vector env"),
        ('id: "Acrobot-v1", vectorized: true', "seed=0", 2, "Leave out `vectorized`"),
        ('entry_point: "vector_envs:Walkers"', "seed=0", 2, "it needs `vectorized: true`"),
    ],
)
def test_what_would_join_episodes_is_refused(tmp_path, env, setting, status, cause):
    assert cause in train(tmp_path, env, setting, status=status)[1]


def test_a_vector_env_with_a_state_dict_resumes_exactly(tmp_path):
    env = 'entry_point: "vector_envs:Walkers", vectorized: true'
    same = ["normalize=(observations: true, rewards: true)", 'parameters={"stride": 0.5}']
    train(tmp_path, env, *same, "steps=640", out="whole")
    for steps in (160, 352, 640):
        train(tmp_path, env, *same, f"steps={steps}", f"workers={steps % 3}")
    assert weights(tmp_path / "run") == weights(tmp_path / "whole")
    assert summary(tmp_path / "run")["inexact"] == []


def test_cart_poles_own_vector_entry_point_is_learned_and_says_that_a_resume_is_inexact(tmp_path):
    env = 'id: "CartPole-v1", vectorized: true'
    agent = "agent=Ppo(rollout_steps: 32, batch_size: 256, epochs: 10, optimizer: Adam(lr: 2e-3))"
    same = ["num_envs=16", agent, "evaluation=(every: AtEnd, episodes: 5)"]
    train(tmp_path, env, *same, "steps=5120")
    train(tmp_path, env, *same, "steps=25600")
    run, tags = summary(tmp_path / "run"), logged(tmp_path / "run")
    assert run["return_mean"] > 150 and "has no `state_dict`" in run["inexact"][0]
    assert tags["charts/episodic_return"] == tags["charts/episodic_length"]
    assert min(tags["charts/episodic_length"]) >= 8, "no pole falls faster"
    thorndike(tmp_path, "eval", "run", "--gif", "pole.gif")
