"""Every example runs, and those that train learn."""

import re
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"

# For each example that takes no arguments, something that it prints only if it works.
EXPECTED = {
    "01-tensors": r"\[0\.0, 0\.2, 1\.0\]",
    "02-ops": r"add: shapes \[1, 3\] and \[2, 3\] do not match",
    "03-modules": r"3\.weight \[2, 8\]",
    "04-gradients": r"x sin x: (.*)\nsin x \+ x cos x: \1\n",
    "05-optimizers": r"(after 300 steps of \w+: 0\.0\d+\n){3}",
    "07-custom-module": r"\[-?0\.00, 1\.00, 1\.00, -?0\.00\]",
    "08-multi-headed": r"at   -1: sin -0\.8\d .* cos 0\.5\d ",
    "09-conv-net": r"labels: +(.*)\npredictions: \1\n",
    "10-resnet18": r"11689512 parameters",
    "11-transformer": r"step 200: loss 0\.0\d+, \[(\d), (\d), (\d)\] -> \[\3, \2, \1\]",
    "12-dqn-update": r"loss after it",
    "13-ppo-update": r"epoch 4: gain 0\.[1-9]",
}


def test_no_example_is_left_out():
    assert {path.stem for path in EXAMPLES.glob("*.rs")} == {*EXPECTED, "06-mnist", "14-files"}


@pytest.mark.parametrize(("name", "pattern"), EXPECTED.items())
def test_it_prints_what_it_should(example, name, pattern):
    result = example(name)
    assert result.returncode == 0, result.stderr
    assert re.search(pattern, result.stdout), result.stdout


def test_the_dqn_update_lowers_its_loss(example):
    before, after = map(float, re.findall(r"\d\.\d+", example("12-dqn-update").stdout))
    assert after < before


def write_idx(path, array):
    header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    path.write_bytes(header + array.astype(np.uint8).tobytes())


def test_mnist_learns_from_idx_files_and_names_a_damaged_one(example, tmp_path):
    """The images are noise with one bright line, whose height is the label."""
    rng = np.random.default_rng(0)
    for split, count in [("train", 1000), ("t10k", 100)]:
        images, labels = rng.integers(0, 64, (count, 28, 28)), rng.integers(0, 10, count)
        images[np.arange(count), 2 * labels] = 255
        write_idx(tmp_path / f"{split}-images-idx3-ubyte", images)
        write_idx(tmp_path / f"{split}-labels.idx1-ubyte", labels)
    assert "test accuracy 100.0%" in example("06-mnist", tmp_path, "3").stdout

    damaged = tmp_path / "t10k-images-idx3-ubyte"
    damaged.write_bytes(damaged.read_bytes()[:-1])
    result = example("06-mnist", tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert f"{damaged}: this is not a whole" in result.stderr
