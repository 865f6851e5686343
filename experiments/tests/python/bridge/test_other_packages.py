"""Envs and wrappers of other packages, as they are installed."""

from bridge_runs import logged, summary, thorndike, train, weights

CONV = "agent.network=[Conv(channels: 4, kernel: 3), Relu, Linear(16), Tanh]"


def test_minigrid_is_learned_through_its_own_image_wrapper(tmp_path):
    env = 'id: "minigrid:MiniGrid-Empty-5x5-v0", wrappers: ["minigrid.wrappers:ImgObsWrapper"]'
    agent = "agent=Ppo(rollout_steps: 64, epochs: 8, optimizer: Adam(lr: 3e-3), gamma: 0.9)"
    # Its pixels are at most 10 of 255, so the features are tiny without the norm.
    network = CONV.replace("Tanh", "LayerNorm, Tanh")
    same = [agent, network, "evaluation.max_episode_steps=200"]
    train(tmp_path, env, *same, "steps=1024")
    _, errors = train(tmp_path, env, *same, "steps=4096")
    assert summary(tmp_path / "run")["return_mean"] > 0.9 and errors == ""


def test_highways_occupancy_grid_goes_through_conv_and_exports(tmp_path):
    config = '{"observation": {"type": "OccupancyGrid"}, "vehicles_count": 4, "duration": 8}'
    env = f'id: "highway_env:highway-fast-v0", args: {{"config": {config}}}, channels: First'
    train(tmp_path, env, CONV, "steps=128", out="whole")
    train(tmp_path, env, CONV, "steps=64")
    train(tmp_path, env, CONV, "steps=128", "workers=2")
    assert weights(tmp_path / "run") == weights(tmp_path / "whole")
    assert "eval/rewards/collision_reward" in logged(tmp_path / "run")
    assert "[4, 9, 9]" in thorndike(tmp_path, "check", "run/experiment.ron")[0]
    thorndike(tmp_path, "export", "run", "--onnx", "policy.onnx")


def test_a_vector_of_rewards_is_scored_as_its_wrapper_weighs_it(tmp_path):
    linear = '("mo_gymnasium.wrappers:LinearReward", {"weight": [0.0, 2.0]})'
    clip = '("ClipReward", {"min_reward": -0.5, "max_reward": 0.5})'
    train(tmp_path, f'id: "mo_gymnasium:deep-sea-treasure-v0", wrappers: [{linear}, {clip}]')
    tags = logged(tmp_path / "run")
    assert tags["charts/episodic_return"] == [
        -2 * steps for steps in tags["charts/episodic_length"]
    ]


def test_minatar_resumes_exactly_though_its_generator_and_last_action_are_nested(tmp_path):
    env, same = 'id: "MinAtar/Breakout-v0"', [CONV, "num_envs=16", "evaluation.every=Never"]
    train(tmp_path, env, *same, "steps=5120", out="whole")
    for steps in (1280, 3840, 5120):
        train(tmp_path, env, *same, f"steps={steps}")
    assert weights(tmp_path / "run") == weights(tmp_path / "whole")
    assert summary(tmp_path / "run")["inexact"] == []
