"""Imported models against the real Stable-Baselines3."""

import copy
import warnings

import gymnasium as gym
import numpy as np
import pytest
import thorndike as td
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from small_envs import Sampled, train
from stable_baselines3 import DQN, PPO, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecNormalize

torch.set_num_threads(1)
VECTOR, CHOICE = spaces.Box(-3, 5, (6,)), spaces.Discrete(4)
TORQUES = spaces.Box(np.float32([-2, 0]), np.float32([2, 0.5]))
PICTURE, PLANES = (spaces.Box(0, 255, shape, np.uint8) for shape in ((36, 44, 3), (4, 36, 36)))
PARTS = spaces.Dict(a=spaces.Discrete(3), b=VECTOR, c=spaces.Box(0, 1, (2, 2)))
SHORT = {
    PPO: {"n_steps": 32, "batch_size": 32, "n_epochs": 1},
    DQN: {"buffer_size": 100, "learning_starts": 24, "batch_size": 8},
    SAC: {"buffer_size": 100, "learning_starts": 30, "batch_size": 8},
    TD3: {"buffer_size": 100},
}
SMALL_CNN = {"features_extractor_kwargs": {"features_dim": 32}}


def maker(observations, actions):
    return lambda: Sampled(copy.deepcopy(observations), copy.deepcopy(actions))


def model_of(kind, policy, observations, actions, normalize=None, options=None, **arguments):
    env = make_vec_env(maker(observations, actions), seed=0)
    env = env if normalize is None else VecNormalize(env, **normalize)
    model = kind(
        policy, env, policy_kwargs=copy.deepcopy(options), seed=0, **SHORT[kind], **arguments
    )
    model.learn(32)
    # Biases would otherwise decide nearly every action.
    with torch.no_grad():
        for name, parameter in model.policy.named_parameters():
            if name.endswith("weight") and parameter.dim() > 1:
                torch.nn.init.kaiming_normal_(parameter)
                parameter -= parameter.mean(dim=list(range(1, parameter.dim())), keepdim=True)
            else:
                parameter += 0.05 * torch.randn_like(parameter)
    return model


def thousand(space):
    batch = batch_space(space, 1000)
    batch.seed(0)
    return batch.sample()


@pytest.mark.parametrize(
    ("kind", "policy", "observations", "actions", "normalize", "options"),
    [
        (DQN, "MlpPolicy", VECTOR, CHOICE, None, None),
        (DQN, "MlpPolicy", spaces.Discrete(20), CHOICE, None, {"net_arch": []}),
        (DQN, "CnnPolicy", PICTURE, CHOICE, None, SMALL_CNN),
        (DQN, "MlpPolicy", spaces.Box(0, 255, (5, 6, 3), np.uint8), CHOICE, None, None),
        (PPO, "MlpPolicy", VECTOR, CHOICE, {}, None),
        (PPO, "MlpPolicy", VECTOR, TORQUES, {"epsilon": 0.1}, {"activation_fn": torch.nn.GELU}),
        (
            PPO,
            "MlpPolicy",
            VECTOR,
            spaces.MultiDiscrete([3, 2]),
            None,
            {"net_arch": {"pi": [8], "vf": [4, 4]}},
        ),
        (PPO, "MlpPolicy", spaces.MultiBinary((2, 3, 4)), spaces.MultiBinary(3), None, None),
        (PPO, "MultiInputPolicy", PARTS, CHOICE, {"norm_obs_keys": ["b", "c"]}, None),
        (PPO, "CnnPolicy", PICTURE, CHOICE, {"norm_obs": False}, None),
        (PPO, "CnnPolicy", PLANES, TORQUES, None, SMALL_CNN | {"share_features_extractor": False}),
        (
            PPO,
            "CnnPolicy",
            spaces.Box(0, 1, (2, 36, 36)),
            CHOICE,
            None,
            SMALL_CNN | {"normalize_images": False},
        ),
        (SAC, "MlpPolicy", VECTOR, TORQUES, {}, None),
        (SAC, "CnnPolicy", PICTURE, TORQUES, None, SMALL_CNN),
    ],
)
def test_an_imported_model_gives_its_actions(
    kind, policy, observations, actions, normalize, options
):
    model = model_of(kind, policy, observations, actions, normalize, options)
    td.from_sb3(model).save("policy.safetensors")
    imported, raw = td.load("policy.safetensors"), thousand(observations)
    seen = raw if normalize is None else model.get_vec_normalize_env().normalize_obs(raw)
    expected = model.predict(seen, deterministic=True)[0]
    assert len(np.unique(expected, axis=0)) > 1
    np.testing.assert_allclose(imported.predict(raw)[0], expected, rtol=0, atol=1e-4)
    if kind is not SAC:
        with torch.no_grad():
            read = model.q_net if kind is DQN else model.policy.predict_values
            values = read(model.policy.obs_to_tensor(seen)[0]).squeeze(1).numpy()
        ours = imported.outputs(raw)["q_values" if kind is DQN else "value"]
        np.testing.assert_allclose(ours, values, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("kind", [PPO, SAC])
def test_sampled_actions_have_the_models_spread(kind):
    model = model_of(kind, "MlpPolicy", VECTOR, TORQUES)
    batch, policy = np.full((20_000, 6), 0.1, "f"), td.from_sb3(model)
    policy.seed(0)
    ours, theirs = policy.predict(batch, deterministic=False)[0], model.predict(batch)[0]
    for measure in (np.mean, np.std):
        np.testing.assert_allclose(measure(ours, axis=0), measure(theirs, axis=0), atol=0.04)


def test_a_loaded_model_takes_its_statistics_and_images_either_way_round():
    model = model_of(PPO, "MlpPolicy", VECTOR, CHOICE, {})
    model.save("model.zip")
    loaded = td.from_sb3(PPO.load("model.zip"), model.get_vec_normalize_env())
    assert loaded.to_bytes() == td.from_sb3(model).to_bytes()

    model = model_of(DQN, "CnnPolicy", PICTURE, CHOICE, None, SMALL_CNN)
    model.save("model.zip")
    loaded, pictures = td.from_sb3(DQN.load("model.zip")), thousand(PICTURE)
    assert loaded.to_bytes() == td.from_sb3(model).to_bytes()
    planes = pictures.transpose(0, 3, 1, 2)
    np.testing.assert_equal(loaded.predict(planes)[0], loaded.predict(pictures)[0])


NATURE = [
    *(td.Conv(32, 8, stride=4), td.Relu(), td.Conv(64, 4, stride=2), td.Relu(), td.Conv(64, 3)),
    *(td.Relu(), td.Flatten(), td.Linear(512), td.Relu()),
]


@pytest.mark.parametrize(
    ("kind", "policy", "observations", "actions", "agent"),
    [
        (PPO, "MlpPolicy", VECTOR, TORQUES, td.Ppo()),
        (PPO, "CnnPolicy", PICTURE, CHOICE, td.Ppo(network=NATURE, rollout_steps=64)),
        (DQN, "MlpPolicy", VECTOR, CHOICE, td.Dqn()),
        (SAC, "MlpPolicy", VECTOR, TORQUES, td.Sac()),
    ],
)
def test_a_run_starts_from_all_of_an_imported_model(kind, policy, observations, actions, agent):
    imported = td.from_sb3(model_of(kind, policy, observations, actions))
    batch = thousand(observations)
    with warnings.catch_warnings():
        warnings.simplefilter("error", td.RunWarning)
        run = td.Run(maker(observations, actions), agent, 2000, start_from=imported, quiet=True)
    with run:
        np.testing.assert_equal(run.policy.predict(batch)[0], imported.predict(batch)[0])
        np.testing.assert_equal(run.policy.outputs(batch), imported.outputs(batch))
        assert run.learn(1).steps > 0


class Doubling(FlattenExtractor):
    def forward(self, observations):
        return 2 * super().forward(observations)


@pytest.mark.parametrize(
    ("kind", "arguments", "name"),
    [
        (TD3, {}, "TD3"),
        (PPO, {"options": {"activation_fn": torch.nn.ELU}}, "`ELU`"),
        (PPO, {"options": {"features_extractor_class": Doubling}}, "`Doubling`"),
        (SAC, {"use_sde": True}, "`use_sde`"),
        (PPO, {"normalize": {"clip_obs": 5.0}}, "`clip_obs=5.0`"),
    ],
)
def test_what_cannot_be_represented_is_refused_by_name(kind, arguments, name):
    with pytest.raises(td.SettingError, match=name):
        td.from_sb3(model_of(kind, "MlpPolicy", VECTOR, TORQUES, **arguments))


def test_a_path_is_no_model():
    with pytest.raises(td.SettingError, match=r"PPO\.load"):
        td.from_sb3("model.zip")


def test_evaluate_policy_takes_our_policies():
    def returns(policy):
        env = make_vec_env("CartPole-v1", n_envs=3, seed=0)
        return evaluate_policy(policy, env, 6, return_episode_rewards=True)

    model = PPO("MlpPolicy", gym.make("CartPole-v1"), seed=0)
    assert returns(td.from_sb3(model)) == returns(model)
    recurrent = td.Ppo(network=[td.Gru(8)], rollout_steps=64)
    assert len(returns(train("CartPole-v1", recurrent).policy)[0]) == 6


def test_a_model_that_was_loaded_without_its_statistics_is_warned_of():
    env = VecNormalize(make_vec_env("CartPole-v1"))
    PPO("MlpPolicy", env, n_steps=32, batch_size=32).learn(32).save("model")
    with pytest.warns(td.RunWarning, match="trained under `VecNormalize`"):
        td.from_sb3(PPO.load("model"))
    with pytest.raises(td.SettingError, match="from_sb3"):
        train("CartPole-v1", start_from=PPO.load("model"))
