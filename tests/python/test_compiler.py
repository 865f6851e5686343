"""What the compiler says of wrong shapes, and a program without the standard library."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent

PROGRAM = """
#![allow(unused)]
use thorndike_engine::prelude::*;
fn main() {
    let dev = Cpu::default();
    let x: Tensor<Rank2<8, 3>> = dev.zeros();
    let images: Tensor<Rank4<2, 3, 9, 9>> = dev.zeros();
    %s;
}
"""

WRONG_SIZE = "a dim of `Const<3>` does not match the `Const<4>` that is expected here"

MISTAKES = {
    "x.clone().matmul(dev.tensor([[1.0f32]; 4]))": WRONG_SIZE,
    "dev.build_module::<Linear<4, 2>, f32>().forward(x)": WRONG_SIZE,
    "dev.build_module::<(Linear<3, 3>, ReLU, Linear<4, 2>), f32>().forward(x)": WRONG_SIZE,
    "dev.build_module::<Conv2D<4, 2, 3>, f32>().forward(images)": WRONG_SIZE,
    "dev.build_module::<Residual<Linear<3, 4>>, f32>().forward(x)": "a dim of `Const<4>`",
    "dev.build_module::<Conv2D<3, 2, 3>, f32>().forward(x)": "is not that of images",
    "x.clone() + x.transpose()": "(Const<3>, Const<8>)>` does not match the tensor on the left",
    "x.sum::<Rank1<5>, _>()": "`(Const<5>,)` is not `(Const<8>, Const<3>)` with some axes removed",
    "x.permute::<Rank2<3, 7>, _>()": "with its axes in another order",
    "x.softmax::<Axis<2>>()": "has no axes `Axis<2>`",
    "x.select(dev.tensor([0u32; 3]))": "cannot select from the shape `(Const<8>, Const<3>)`",
    "x.reshape::<Rank1<25>>()": "reshape: the two shapes have different numbers of elements",
    "dev.build_module::<MultiHeadAttention<8, 3>, f32>()": "HEADS does not divide DIM",
}


@pytest.mark.parametrize(("mistake", "message"), MISTAKES.items())
def test_a_wrong_shape_gets_a_short_message_that_says_so_first(rustc, tmp_path, mistake, message):
    source = tmp_path / "mistake.rs"
    source.write_text(PROGRAM % mistake)
    result = rustc(source, tmp_path / "mistake.o", "--emit=obj")
    assert result.returncode == 1
    headline = result.stderr.splitlines()[0].replace("thorndike_engine::shapes::", "")
    assert message in headline.replace("thorndike_engine::tensor::", ""), result.stderr
    assert len(result.stderr.splitlines()) <= 35, result.stderr


def test_a_model_loads_and_runs_without_the_standard_library(rustc, tmp_path):
    program = tmp_path / "program"
    result = rustc(HERE / "no_std_program.rs", program, "-Cpanic=abort")
    assert result.returncode == 0, result.stderr
    output = subprocess.run([program], check=True, capture_output=True, text=True).stdout
    recorded = json.loads((HERE.parent / "fixtures" / "pytorch.json").read_text())["transformer"]
    np.testing.assert_allclose(np.array(output.split(), float), recorded, atol=1e-5)
