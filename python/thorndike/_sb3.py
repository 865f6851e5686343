"""A Stable-Baselines3 model as a policy. It imports neither that package nor PyTorch."""

from __future__ import annotations

import json
from typing import Any, Literal

import numpy as np
from gymnasium import spaces
from thorndike_bridge.errors import Refusal
from thorndike_bridge.spaces import Codec, Floats, Indices, Leaf, Parts, Pixels, codec

from . import _native
from ._errors import warn
from ._policy import Policy
from ._sb3_networks import Network, check_class, kind_of, numbers, refuse

# What the trainer's normalisation shares with `VecNormalize`'s defaults, and cannot change.
CLIP, EPSILON = 10.0, 1e-8


def from_sb3(
    model: Any, vec_normalize: Any = None, *, channels: Literal["First", "Last"] | None = None
) -> Policy:
    """The policy of a DQN, PPO or SAC model, which takes raw observations.

    Args:
        model: As `PPO.load` gives it. What a policy cannot represent is refused by name.
        vec_normalize: Its `VecNormalize`, if the model was loaded without that env.
        channels: Which axis of the env's images holds their channels. By default it is read from
            the model's env, and without one is the last if there are 1 or 3.

    Raises:
        SettingError: If the model cannot be represented.
    """
    if not hasattr(model, "policy") or not hasattr(model, "get_vec_normalize_env"):
        raise refuse(f"expected a loaded model, as from `PPO.load(path)`, but found {model!r:.100}")
    if channels not in (None, "First", "Last"):
        raise refuse(f'`channels` must be "First" or "Last", but is {channels!r}')
    readers = {"DQNPolicy": read_dqn, "ActorCriticPolicy": read_ppo, "SACPolicy": read_sac}
    # The `Cnn` and `MultiInput` policies only choose a features extractor.
    own = next(it for it in type(model.policy).__mro__ if "forward" in vars(it))
    check_class(own, readers, f"{kind_of(model)}'s policy")
    if getattr(model, "use_sde", False):
        raise refuse("`use_sde` has no counterpart")
    try:
        source = Source(model, channels)
        parts = readers[own.__name__](source)
    except Refusal as refusal:
        raise refuse(str(refusal)) from None
    vec_normalize = vec_normalize or model.get_vec_normalize_env()
    # An on-policy model keeps this only under `VecNormalize`. An off-policy one always does.
    was_normalized = hasattr(model, "rollout_buffer") and model._last_original_obs is not None
    if was_normalized and not vec_normalize:
        warn(
            "the model was trained under `VecNormalize`, and none was given, so this policy takes "
            "normalised observations; pass `VecNormalize.load(...)` as `vec_normalize`"
        )
    normalize = source.read_statistics(vec_normalize)
    spec = {
        "observation_space": source.observations.ours,
        "action_space": source.actions.ours,
        "frame_stack": 1,
        "normalize": normalize,
    }
    arrays = []
    for name, array in source.arrays.items():
        if not np.isfinite(array).all():
            raise refuse(f"`{name}` holds a number that is not finite")
        is_weight = not name.startswith(("observations.", "returns."))
        arrays.append((name, list(array.shape), is_weight, array.astype("d").tobytes()))
    try:
        return Policy(_native.Policy.from_arrays(json.dumps(spec | parts), arrays))
    except ValueError as error:
        raise refuse(str(error)) from None


class Source:
    """A model that is being read, and the arrays that have been taken from it."""

    def __init__(self, model: Any, channels: str | None) -> None:
        self.model, self.policy = model, model.policy
        self.arrays: dict[str, Any] = {}
        space = model.observation_space
        self.actions = codec(model.action_space, "the action", is_action=True)
        if isinstance(model.action_space, spaces.Box) and not isinstance(self.actions, Floats):
            raise refuse(f"its actions are a Box of integers, {model.action_space}")
        # The model's own space has its channels first.
        is_last = is_image(space) and (channels or channels_of(model)) == "Last"
        if is_last:
            space = spaces.Box(0, 255, (*space.shape[1:], space.shape[0]), np.uint8)
        # A grid keeps the order of its values, which convolutions read with the channels first.
        is_ordered = is_image(space) or len(space.shape or ()) > 2
        order = ("Last" if is_last else "First") if is_ordered else None
        self.observations = codec(space, "the observation", is_action=False, channels=order)

    def network(self, extractor: Any, *modules: Any) -> Network:
        check_class(
            type(extractor),
            ("FlattenExtractor", "CombinedExtractor", "NatureCNN"),
            "the features extractor",
        )
        is_cnn = kind_of(extractor) == "NatureCNN"
        for part in getattr(extractor, "extractors", {}).values():
            check_class(type(part), ("Flatten",), "in `MultiInputPolicy`, the extractor")
        network = Network()
        network.add(*((extractor.cnn, extractor.linear) if is_cnn else ()), *modules)
        return network

    def keep(self, prefix: str, network: Network, extra_inputs: int = 0) -> dict[str, Any]:
        """Takes its arrays, and returns its spec."""
        weight = network.weights[first := min(network.weights)]
        seen = self.observations
        if isinstance(seen, Pixels):
            # Ours are stretched over a byte and divided by 255.
            is_scaled = self.policy.normalize_images and is_image(self.model.observation_space)
            scale = 1 if is_scaled else 255 / (255 // seen.high)
            weight[:, : weight.shape[1] - extra_inputs] *= scale
        elif isinstance(seen, Parts):
            order = feature_order(seen)
            network.weights[first] = weight[:, [*order, *range(len(order), weight.shape[1])]]
        self.arrays |= network.arrays(prefix)
        return network.spec(extra_inputs)

    def read_statistics(self, env: Any) -> dict[str, bool]:
        if env is None:
            return {"observations": False, "rewards": False}
        if not hasattr(env, "norm_obs"):
            raise refuse(f"`vec_normalize` must be a `VecNormalize`, but is {env!r:.100}")
        if env.norm_obs:
            if env.clip_obs != CLIP:
                raise refuse(f"`VecNormalize` has `clip_obs={env.clip_obs}`, and not {CLIP}")
            self.keep_moments("observations", self.observation_moments(env), env.epsilon)
        if env.norm_reward:
            self.keep_moments("returns", [env.ret_rms], EPSILON)
        return {"observations": bool(env.norm_obs), "rewards": bool(env.norm_reward)}

    def observation_moments(self, env: Any) -> list[Any]:
        seen, found = self.observations, []
        parts = seen.parts if isinstance(seen, Parts) else {None: seen}
        for key, part in parts.items():
            assert isinstance(part, Leaf), "nested parts have been refused"
            moments = env.obs_rms if key is None else env.obs_rms.get(key)
            if isinstance(part, Floats) != (moments is not None):
                raise refuse(
                    f"`VecNormalize` must normalise every Box that is no image, and nothing else, "
                    f"which does not hold for {part.name}"
                )
            if moments is not None and moments.mean.shape != part.shape:
                raise refuse(
                    f"`VecNormalize` has statistics of shape {moments.mean.shape}, and {part.name} "
                    f"has {part.shape}, as with a `VecFrameStack` around it"
                )
            found += [] if moments is None else [moments]
        return found

    def keep_moments(self, owner: str, parts: list[Any], epsilon: float) -> None:
        variance = np.concatenate([np.ravel(it.var) for it in parts]) + (epsilon - EPSILON)
        if (variance < 0).any():
            raise refuse(f"`VecNormalize` has `epsilon={epsilon}`, which is below {EPSILON}")
        self.arrays |= {
            f"{owner}.count": np.array([parts[0].count]),
            f"{owner}.mean": np.concatenate([np.ravel(it.mean) for it in parts]),
            f"{owner}.variance": variance,
        }


def is_image(space: Any) -> bool:
    """By Stable-Baselines3's rule."""
    is_bytes = isinstance(space, spaces.Box) and len(space.shape) == 3 and space.dtype == np.uint8
    return bool(is_bytes and (space.low == 0).all() and (space.high == 255).all())


def channels_of(model: Any) -> str:
    env = model.get_env()
    if env is None:
        return "Last" if model.observation_space.shape[0] in (1, 3) else "First"
    while env is not None and not (kind_of(env) == "VecTransposeImage" and not env.skip):
        env = vars(env).get("venv")
    return "First" if env is None else "Last"


def feature_order(observations: Parts) -> list[int]:
    """The model's column for each of ours, which are the boxes' and then the one-hots."""
    columns: dict[bool, list[int]] = {False: [], True: []}
    end = 0
    for part in observations.parts.values():
        if not isinstance(part, (Floats, Indices)):
            name = getattr(part, "name", "a part")
            raise refuse(f"`MultiInputPolicy` is taken only with vectors, and {name} is none")
        start, end = end, end + (sum(part.sizes) or part.count)
        columns[isinstance(part, Indices)] += range(start, end)
    return columns[False] + columns[True]


def read_dqn(source: Source) -> dict[str, Any]:
    q_net = source.policy.q_net
    network = source.network(q_net.features_extractor, q_net.q_net)
    return {"network": source.keep("", network), "greedy": {"Values": 1}}


def read_ppo(source: Source) -> dict[str, Any]:
    policy, hidden = source.policy, source.policy.mlp_extractor
    check_class(type(hidden), ("MlpExtractor",), "the network")
    actor = source.network(policy.pi_features_extractor, hidden.policy_net, policy.action_net)
    critic = source.network(policy.vf_features_extractor, hidden.value_net, policy.value_net)
    weight, bias = actor.head
    if isinstance(source.actions, Floats):
        # Its means are on the env's scale, and ours on that from -1 to 1.
        centre, reach = centre_and_reach(source.actions)
        actor.head = weight / reach[:, None], (bias - centre) / reach
        source.arrays["training.distribution.log_std"] = numbers(policy.log_std) - np.log(reach)
    elif isinstance(source.model.action_space, spaces.MultiBinary):
        # Each logit becomes two choices, of which the first scores 0.
        weight, bias = np.repeat(weight, 2, axis=0), np.repeat(bias, 2)
        weight[::2], bias[::2] = 0, 0
        actor.head = weight, bias
    value = {"name": "critic", "network": source.keep("training.critic.", critic)}
    return {"network": source.keep("", actor), "greedy": "Mode", "value": {"Critic": value}}


def read_sac(source: Source) -> dict[str, Any]:
    model, actor, critics = source.model, source.policy.actor, source.policy.critic
    network = source.network(actor.features_extractor, actor.latent_pi, actor.mu)
    (weight, bias), log_std = network.head, actor.log_std
    network.head = (
        np.concatenate([weight, numbers(log_std.weight)]),
        np.concatenate([bias, numbers(log_std.bias)]),
    )
    # Only fine-tuning reads the rest. A CNN's critics take the action at another layer than ours.
    if kind_of(critics.features_extractor) != "NatureCNN" and len(critics.q_networks) == 2:
        for at, layers in enumerate(critics.q_networks):
            critic = source.network(critics.features_extractor, layers)
            source.keep(f"training.critics.{at}.", critic, extra_inputs=len(bias))
    if getattr(model, "log_ent_coef", None) is not None:
        source.arrays["training.log_alpha"] = numbers(model.log_ent_coef).reshape(())
    return {"network": source.keep("", network), "greedy": "Squashed"}


def centre_and_reach(actions: Codec) -> tuple[Any, Any]:
    """An entry without two finite limits, or without room between them, is not scaled."""
    with np.errstate(over="ignore", invalid="ignore"):
        low, high = (np.array(actions.ours["Box"][it], "f").astype("d") for it in ("low", "high"))
        is_scaled = np.isfinite(high - low) & (high > low)
        return np.where(is_scaled, (low + high) / 2, 0), np.where(is_scaled, (high - low) / 2, 1)
