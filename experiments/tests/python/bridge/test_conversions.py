"""How the bridge turns Gymnasium's values into Thorndike's, and back."""

import importlib
import re
import sys

import numpy as np
import pytest
from bridge_runs import ROOT
from gymnasium import spaces

sys.path.append(str(ROOT / "envs" / "src" / "gymnasium"))
codec = importlib.import_module("thorndike_bridge.spaces").codec


def observed(space, value):
    """Our space, without the note of how it was converted, and the value's bytes."""
    converter = codec(space, "it", is_action=False)
    return converter.ours.get("Converted", [converter.ours])[0], converter.encode(value)


def test_images_keep_their_bytes_with_channels_first():
    film = np.arange(2 * 4 * 5 * 3, dtype="B").reshape(2, 4, 5, 3)
    planes = np.array([[frame[:, :, colour] for colour in range(3)] for frame in film])
    for value, shape, expected in [
        (film, [6, 4, 5], planes),
        (film[0], [3, 4, 5], planes[0]),
        (planes[0], [3, 4, 5], planes[0]),
        (film[0, :, :, 0], [1, 4, 5], planes[0, 0]),
    ]:
        space = spaces.Box(0, 255, value.shape, np.uint8)
        assert observed(space, value) == ({"Image": shape}, expected.tobytes())
    lit = film[0] % 7 == 0
    assert observed(spaces.Box(0, 1, lit.shape, bool), lit)[1] == bytes(
        255 * (pixel % 7 == 0) for pixel in planes[0].ravel().tolist()
    )


def test_discrete_values_count_from_their_start_in_both_directions():
    grid = spaces.MultiDiscrete([[2, 3], [4, 5]], start=[[-5, 0], [9, 1]])
    space = spaces.Tuple([spaces.Discrete(3, start=-1), grid])
    value, data = (1, [[-4, 0], [12, 3]]), np.array([2, 1, 0, 3, 2], "I").tobytes()
    assert observed(space, value)[1] == data
    choice, choices = codec(space, "it", is_action=True).decode(data, 0)
    assert (choice, choices.tolist()) == value


def test_a_mask_is_flattened_in_the_order_of_the_choices():
    space = spaces.Dict(a=spaces.MultiBinary(3), b=spaces.Box(0, 1), c=spaces.Discrete(2))
    mask = {"c": [0, 1], "b": None, "a": np.array([0, 1, 2])}
    flags = np.concatenate(codec(space, "it", is_action=True).flatten_mask(mask))
    assert flags.tolist() == [1, 0, 0, 1, 1, 1, 0, 1]
    flags = np.concatenate(codec(space, "it", is_action=True).flatten_mask(mask | {"c": None}))
    assert flags.tolist() == [1, 0, 0, 1, 1, 1, 1, 1]


@pytest.mark.parametrize(
    ("space", "value", "problem"),
    [
        (spaces.Discrete(3, start=1), 0, "outside its space"),
        (spaces.Discrete(3), 1.5, "outside its space"),
        (spaces.Discrete(3), 2**32, "outside its space"),
        (spaces.MultiDiscrete([2, 2]), [0, np.nan], "outside its space"),
        (spaces.Box(0, 255, (2, 2), np.uint8), np.full((2, 2), 0.5), "outside its space"),
        (spaces.Box(0, 1, (2, 3)), np.zeros((3, 2)), "has shape (3, 2)"),
        (spaces.Box(0, 1, (2,)), 0.5, "has shape ()"),
        (spaces.Box(0, 1, (1,)), None, "not an array of numbers"),
        (spaces.Box(0, 1, (2,)), [0, [1]], "not an array of numbers"),
        (spaces.Dict(a=spaces.Discrete(2)), {"b": 0}, "must have the parts ['a']"),
        (spaces.Tuple([spaces.Discrete(2)]), (0, 0), "must have the parts [0]"),
        (spaces.Text(5), "", "is a `Text`"),
        (spaces.Graph(spaces.Discrete(2), None), None, "is a `Graph`"),
    ],
)
def test_a_value_is_never_bent_to_fit(space, value, problem):
    with pytest.raises(Exception, match=re.escape(problem)):
        observed(space, value)
