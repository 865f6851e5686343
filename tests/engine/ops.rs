//! Every op's values and gradients against PyTorch, and its gradients against finite differences.

use thorndike_engine::prelude::*;

use crate::device::{TestDevice, TestDtype, any_device};
use crate::fixture::{Evaluation, assert_close, devices, pytorch};

type Traced<S> = Tensor<S, AnyFloat, AnyDevice, OwnedTape>;
type Input = Traced<Rank2<4, 6>>;
type Op = fn(&AnyDevice, Input, Input) -> (Vec<f64>, Gradients);

pub fn weights(len: usize) -> Vec<f64> {
    (1..=len).map(|i| (i as f64).sin()).collect()
}

/// Uneven weights catch a backward pass that ignores or misplaces its incoming gradient.
pub fn weighted<S: Shape, E: Dtype<Host = f64>>(
    dev: &AnyDevice,
    output: Tensor<S, E, AnyDevice, OwnedTape>,
) -> (Vec<f64>, Gradients) {
    let values = output.as_vec();
    let weights = dev.tensor_from_slice(&weights(values.len()), (values.len(),));
    (values, (output.reshape_like(&weights) * weights).sum::<Rank0, _>().backward())
}

fn positive(x: Input) -> Input {
    x.square() + 0.5
}

fn probabilities(x: Input) -> Tensor<Rank2<4, 6>, AnyFloat, AnyDevice> {
    x.detach().softmax::<Axis<1>>()
}

macro_rules! cases {
    (|$dev:ident, $a:ident, $b:ident| $($name:ident: $output:expr,)*) => {
        #[allow(unused_variables)]
        const CASES: &[(&str, Op)] = &[$((stringify!($name), |$dev, $a, $b| weighted($dev, $output)),)*];
    };
}

cases! { |dev, a, b|
    add: a + b,
    sub: a - b,
    mul: a * b,
    div: a / positive(b),
    scalars: ((a + 0.3) * 1.7 - 0.2) / 3.0,
    minimum: a.minimum(b),
    maximum: a.maximum(b),
    negate: -a,
    abs: a.abs(),
    square: a.square(),
    sqrt: positive(a).sqrt(),
    exp: a.exp(),
    ln: positive(a).ln(),
    tanh: a.tanh(),
    sigmoid: a.sigmoid(),
    softplus: a.softplus(),
    relu: a.relu(),
    clamp: a.clamp(-1.0, 1.0),
    huber: a.huber(0.7),
    sum_rows: a.sum::<Rank1<6>, _>(),
    sum_columns: a.sum::<Rank1<4>, _>(),
    sum_apart: a.reshape::<Rank3<2, 3, 4>>().sum::<Rank1<3>, _>(),
    mean: a.reshape::<Rank3<2, 3, 4>>().mean::<Rank1<2>, _>(),
    max: a.max::<_, Axis<1>>(),
    max_all: a.max::<Rank0, _>(),
    min: a.min::<_, Axis<0>>(),
    softmax: a.softmax::<Axis<0>>(),
    log_softmax: a.log_softmax::<Axis<1>>(),
    broadcast: a.broadcast::<Rank4<2, 4, 3, 6>, _>(),
    transpose: a.transpose(),
    matmul: a.matmul(b.transpose()),
    matmul_batch: a.reshape::<Rank3<2, 3, 4>>().matmul(b),
    select: a.select(dev.tensor([5, 0, 2, 2])),
    select_argmax: a.select(b.argmax()),
    rows: a.rows(1..3),
    columns: { let a = a * 1.0; a.columns(1..4).exp() * a.columns(2..5) + a.columns(3..6) },
    concat_rows: a.rows(0..1).concat_rows(b.tanh()),
    concat_columns: a.concat_columns(b.columns(0..1)),
    recip: positive(a).recip(),
    sin: a.sin(),
    cos: a.cos(),
    gelu: a.gelu(),
    powf: positive(a).powf(-1.3) + b.clone().powf(3.0) + b.powf(0.0),
    var: a.var::<_, Axis<0>>(),
    stddev: a.stddev::<_, Axis<1>>(0.1),
    normalize: a.normalize::<Axis<1>>(0.1),
    logsumexp: a.reshape::<Rank3<2, 3, 4>>().logsumexp::<Rank1<3>, _>(),
    choose: (a.lt(&b) ^ (a.scalar_ge(1.0) | !b.scalar_ne(0.0) & a.le(&b))).choose(a.exp(), b),
    permute: a.reshape::<Rank3<2, 3, 4>>().permute::<Rank3<4, 2, 3>, _>(),
    slice: a.slice((1..=2, ..5)),
    concat: a.reshape::<Rank3<2, 3, 4>>().concat(b.reshape::<Rank3<2, 3, 4>>().slice((.., 1.., ..)), Axis::<1>),
    stack: [a.clone(), b, a.tanh()].stack(),
    select_row: a.select(dev.tensor(2)),
    gather_rows: a.gather(dev.tensor([3, 0, 3])),
    gather_columns: a.gather(dev.tensor([[5, 5], [0, 1], [2, 0], [4, 3]])),
    matmul_stacks: a.reshape::<Rank3<2, 3, 4>>().matmul(b.reshape::<Rank3<2, 4, 3>>()),
    conv2d: a.reshape::<Rank3<2, 3, 4>>().conv2d(b.reshape::<Rank4<3, 2, 2, 2>>(), 2, 1),
    max_pool2d: a.reshape::<Rank3<1, 4, 6>>().max_pool2d(3, 2, 1),
    avg_pool2d: a.reshape::<Rank4<2, 1, 3, 4>>().avg_pool2d(2, 1, 1),
    to_dtype: a.to_dtype::<f64>(),
    mse_loss: mse_loss(a, b.detach()),
    huber_loss: huber_loss(a, b.detach(), 1.0),
    cross_entropy: cross_entropy_with_logits_loss(a, probabilities(b)),
    kl_div: kl_div_with_logits_loss(a, probabilities(b)),
    binary_cross_entropy: binary_cross_entropy_with_logits_loss(a, probabilities(b)),
}

fn evaluate(dev: &AnyDevice, op: Op, inputs: &[Vec<f64>; 2]) -> Evaluation {
    let [a, b] = inputs.each_ref().map(|values| dev.tensor_from_slice(values, Rank2::default()));
    let (output, gradients) = op(dev, a.trace(), b.trace());
    Evaluation { output, gradients: [a, b].map(|x| gradients.try_get(&x).ok().map(|g| g.as_vec())) }
}

#[test]
fn values_and_gradients_match_pytorch_even_at_kinks_and_ties() {
    let pytorch = pytorch();
    for recorded in [pytorch.smooth, pytorch.kinks] {
        assert_eq!(recorded.cases.len(), CASES.len());
        for (dev, tolerance) in devices() {
            for &(name, op) in CASES {
                let (ours, theirs) = (evaluate(&dev, op, &recorded.inputs), &recorded.cases[name]);
                assert_close(name, &ours.output, &theirs.output, tolerance);
                for (ours, theirs) in ours.gradients.iter().zip(&theirs.gradients) {
                    let [ours, theirs] = [ours, theirs].map(|g| g.as_deref().unwrap_or_default());
                    assert_close(&format!("{name} gradient"), ours, theirs, tolerance);
                }
            }
        }
    }
}

#[test]
fn gradients_match_finite_differences() {
    const STEP: f64 = 1e-6;
    let dev = any_device(7, Precision::F64);
    for &(name, op) in CASES {
        let inputs =
            [(); 2].map(|()| SampleTensor::<f64>::sample_normal_like(&dev, &(24,)).as_vec());
        let gradients = evaluate(&dev, op, &inputs).gradients;
        assert!(gradients[0].is_some(), "{name}");
        for (operand, gradient) in gradients.iter().enumerate() {
            let Some(gradient) = gradient else { continue };
            let loss_at = |index: usize, offset: f64| -> f64 {
                let mut moved = inputs.clone();
                moved[operand][index] += offset;
                let output = evaluate(&dev, op, &moved).output;
                output.iter().zip(weights(output.len())).map(|(y, weight)| y * weight).sum()
            };
            let slope = |index| (loss_at(index, STEP) - loss_at(index, -STEP)) / (2.0 * STEP);
            assert_close(name, gradient, &(0..24).map(slope).collect::<Vec<_>>(), 1e-7);
        }
    }
}

#[test]
fn softmax_and_its_losses_survive_large_logits_and_zero_probabilities() {
    let dev = TestDevice::default();
    let logits = dev.tensor([1000.0 as TestDtype, 0.0, -1000.0]);
    assert_eq!(logits.clone().softmax::<Axis<0>>().array(), [1.0, 0.0, 0.0]);
    let target = dev.tensor([0.0, 1.0, 0.0]);
    assert_eq!(cross_entropy_with_logits_loss(logits.clone(), target.clone()).array(), 1000.0);
    assert_eq!(kl_div_with_logits_loss(logits.clone(), target.clone()).array(), 1000.0);
    let expected = (1000.0 + TestDtype::ln(2.0)) / 3.0;
    assert!(
        (binary_cross_entropy_with_logits_loss(logits, target).array() - expected).abs() < 1e-4
    );
}

#[test]
fn no_op_hides_a_nan() {
    let dev = TestDevice::default();
    let (nan, one) = (dev.tensor([TestDtype::NAN]), dev.tensor([1.0 as TestDtype]));
    let outputs = [
        nan.clone().relu(),
        nan.clone().tanh(),
        nan.clone().huber(1.0),
        nan.clone().clamp(0.0, 1.0),
        nan.clone().minimum(one.clone()),
        one.clone().minimum(nan.clone()),
        nan.clone().maximum(one.clone()),
        one.maximum(nan),
    ];
    assert!(outputs.iter().all(|output| output.array()[0].is_nan()), "{outputs:?}");
    let mixed = dev.tensor([1.0, TestDtype::NAN, 2.0]);
    assert_eq!(mixed.argmax().array(), 1);
    assert!(mixed.max::<Rank0, _>().array().is_nan());
}

#[test]
fn comparisons_and_casts_are_exact_for_every_element_type() {
    let dev = TestDevice::default();
    let (a, b) = (dev.tensor([1.0, 2.0, 3.0, f32::NAN]), dev.tensor([2.0f32; 4]));
    let masks = [a.eq(&b), a.ne(&b), a.lt(&b), a.le(&b), a.gt(&b), a.ge(&b)];
    let expected =
        [[0, 1, 0, 0], [1, 0, 1, 1], [1, 0, 0, 0], [1, 1, 0, 0], [0, 0, 1, 0], [0, 1, 1, 0]];
    assert_eq!(masks.stack().to_dtype::<u8>().array(), expected);
    assert_eq!(a.eq(&a).choose(a, b).array(), [1.0, 2.0, 3.0, 2.0]);
    assert_eq!(dev.tensor([u32::MAX - 1, u32::MAX]).scalar_eq(u32::MAX).array(), [false, true]);
    let x = dev.tensor([-3.0f32, 0.0, 0.5, 300.0]);
    assert_eq!(x.clone().to_dtype::<u8>().array(), [0, 0, 0, 255]);
    assert_eq!(x.to_dtype::<bool>().array(), [true, false, true, true]);
    let frame = dev.tensor([[1u8, 2], [3, 4]]).transpose();
    assert_eq!(frame.gather(dev.tensor([1])).array(), [[2, 4]]);
    let infinite = dev.tensor([[f32::NEG_INFINITY; 2], [0.0, f32::INFINITY]]);
    assert_eq!(infinite.logsumexp::<_, Axis<1>>().array(), [f32::NEG_INFINITY, f32::INFINITY]);
}
