"""NumPy and safetensors read the files of the `14-files` example, and it reads theirs."""

import json

import numpy as np
import pytest
import safetensors.numpy

SHAPES = {"0.weight": (4, 3), "0.bias": (4,), "2.weight": (2, 4), "2.bias": (2,)}


def forward(weights, x):
    w = {name: value.astype(float) for name, value in weights.items()}
    return np.tanh(x @ w["0.weight"].T + w["0.bias"]) @ w["2.weight"].T + w["2.bias"]


def assert_outputs(result, expected):
    assert result.returncode == 0, result.stderr
    outputs = [json.loads(line.split(": ")[1]) for line in result.stdout.splitlines()]
    np.testing.assert_allclose(outputs, [expected] * 2, atol=2e-6)


def random_weights(dtype):
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(size=shape) for name, shape in SHAPES.items()}
    weights["2.bias"][0] = -3e-5  # Subnormal in 16 bits.
    return {name: value.astype(dtype) for name, value in weights.items()}


def test_they_read_ours(example, tmp_path):
    result = example("14-files", tmp_path)
    x = np.load(tmp_path / "input.npy")
    for weights in [
        dict(np.load(tmp_path / "model.npz")),
        safetensors.numpy.load_file(tmp_path / "model.safetensors"),
    ]:
        assert {name: value.shape for name, value in weights.items()} == SHAPES
        assert all(value.dtype == np.float32 for value in [x, *weights.values()])
        assert_outputs(result, forward(weights, x))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(("floats", "inputs"), [("<f2", "i1"), ("<f4", "<i8"), (">f8", ">i2")])
def test_we_read_theirs(example, tmp_path, save, order, floats, inputs):
    weights, x = random_weights(floats), np.array([[1, -2, 0], [-1, 0, 2]], inputs, order=order)
    np.save(tmp_path / "input.npy", x)
    save(tmp_path / "model.npz", **{k: np.asarray(v, order=order) for k, v in weights.items()})
    safetensors.numpy.save_file(random_weights(floats[1:]), tmp_path / "model.safetensors")
    assert_outputs(example("14-files", tmp_path), forward(weights, x))


def test_we_read_brain_floats(example, tmp_path):
    weights = {k: (v.view("u4") >> 16 << 16).view("f4") for k, v in random_weights("f4").items()}
    np.savez(tmp_path / "model.npz", **weights)
    # NumPy has no such type, so the upper halves are saved as integers and then renamed.
    halves = {name: (value.view("u4") >> 16).astype("u2") for name, value in weights.items()}
    saved = safetensors.numpy.save(halves)
    end = 8 + int.from_bytes(saved[:8], "little")
    header = saved[8:end].replace(b"U16", b"BF16")
    renamed = len(header).to_bytes(8, "little") + header + saved[end:]
    (tmp_path / "model.safetensors").write_bytes(renamed)
    assert_outputs(example("14-files", tmp_path), forward(weights, np.load(tmp_path / "input.npy")))


@pytest.mark.parametrize(
    ("bias", "problem"),
    [
        (np.zeros(4, complex), "does not hold floats"),
        (np.zeros(4, np.int8), "does not hold floats"),
        (np.zeros(4, [("a", "<f4")]), "does not hold floats"),
        (np.array([None] * 4), "does not hold floats"),
        (np.zeros(10**7, "f4"), "has the shape [10000000], but [4] is needed"),
    ],
)
def test_other_arrays_are_refused_by_name(example, tmp_path, bias, problem):
    np.savez_compressed(tmp_path / "model.npz", **random_weights("f4") | {"0.bias": bias})
    result = example("14-files", tmp_path)
    assert result.returncode == 1
    assert f"model.npz: tensor `0.bias` {problem}" in result.stderr
