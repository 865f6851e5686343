//! Each fused formula against the same formula in plain ops, and against finite differences.

use thorndike_engine::{fused, prelude::*};

use crate::device::any_device;
use crate::fixture::assert_close;

type Any<S, T = NoneTape> = Tensor<S, AnyFloat, AnyDevice, T>;
type Rows<T = OwnedTape> = Any<(usize,), T>;
type Choices = Tensor<(usize,), u32, AnyDevice>;
/// From three inputs that have gradients and one that has none.
type Formula = fn([Rows; 3], &Rows<NoneTape>, &AnyDevice) -> Rows;

const LOG_ROOT_TAU: f64 = 0.918_938_533_204_672_8;

fn number(device: &AnyDevice, value: f64) -> Any<Rank0> {
    device.tensor_from_slice(&[value], ())
}

fn squashed_in_plain_ops([mean, log_std, _]: [Rows; 3], noise: &Rows<NoneTape>) -> [Rows; 2] {
    let log_std = log_std.clamp(-0.7, 0.4);
    let value = (log_std.clone().exp() * noise.clone() * 0.5 + mean * 0.5).tanh();
    let slope = -value.clone().square() + 1.0 + 1e-3;
    [value, -(log_std + (noise.clone() * 0.5).square() * 0.5 + LOG_ROOT_TAU + slope.ln())]
}

fn squashed([mean, log_std, _]: [Rows; 3], noise: &Rows<NoneTape>) -> [Rows; 2] {
    let noise = noise.clone() * 0.5;
    let drawn = fused::squashed_gaussian(mean * 0.5, log_std, &noise, [-0.7, 0.4], 1e-3).unwrap();
    [drawn.sample, drawn.log_density]
}

/// The inputs as the three columns of some logits, and a choice in each row.
fn logits(inputs: [Rows; 3], device: &AnyDevice) -> (Any<(usize, usize), OwnedTape>, Choices) {
    let rows = inputs[0].shape().0;
    let columns = inputs.map(|column| column.reshape_like(&(rows, 1)));
    let chosen: Vec<_> = (0..rows as u32).map(|row| row % 3).collect();
    (Tensor::concat_all_columns(&columns), device.tensor_from_slice(&chosen, (rows,)))
}

const FORMULAS: [(&str, Formula, Formula); 10] = [
    (
        "scale",
        |[x, ..], _, dev| fused::scale(x, &number(dev, 0.3)).unwrap(),
        |[x, ..], _, _| x * 0.3,
    ),
    (
        "squared error",
        |[x, ..], y, _| fused::regression_loss(x, y, None).unwrap().losses,
        |[x, ..], y, _| (x - y.clone()).square(),
    ),
    (
        "Huber",
        |[x, ..], y, _| fused::regression_loss(x, y, Some(0.8)).unwrap().losses,
        |[x, ..], y, _| (x - y.clone()).huber(0.8),
    ),
    (
        "surrogate",
        |[x, ..], advantages, dev| {
            let limits = [0.7, 1.4].map(|limit| number(dev, limit));
            fused::clipped_surrogate(x * 0.5, advantages, &limits).unwrap().objective
        },
        |[x, ..], advantages, _| {
            let ratio = (x * 0.5).exp();
            (ratio.clone() * advantages.clone()).minimum(ratio.clamp(0.7, 1.4) * advantages.clone())
        },
    ),
    (
        "soft value",
        |[a, b, log_p], _, dev| fused::soft_value([a, b], log_p, &number(dev, 0.3)).unwrap(),
        |[a, b, log_p], _, _| a.minimum(b) - log_p * 0.3,
    ),
    (
        "Gaussian",
        |[mean, log_std, _], x, _| fused::gaussian_log_density(mean, log_std * 0.3, x).unwrap(),
        |[mean, log_std, _], x, _| {
            let log_std = log_std * 0.3;
            ((mean - x.clone()) / log_std.clone().exp()).square() * -0.5 - log_std - LOG_ROOT_TAU
        },
    ),
    (
        "squashed value",
        |inputs, noise, _| squashed(inputs, noise)[0].clone(),
        |inputs, noise, _| squashed_in_plain_ops(inputs, noise)[0].clone(),
    ),
    (
        "squashed density",
        |inputs, noise, _| squashed(inputs, noise)[1].clone(),
        |inputs, noise, _| squashed_in_plain_ops(inputs, noise)[1].clone(),
    ),
    (
        "log-probability",
        |inputs, _, dev| {
            let (logits, chosen) = logits(inputs, dev);
            fused::categorical(logits, &chosen).unwrap().log_probability
        },
        |inputs, _, dev| {
            let (logits, chosen) = logits(inputs, dev);
            logits.log_softmax::<Axis<1>>().select(chosen)
        },
    ),
    (
        "entropy",
        |inputs, _, dev| {
            let (logits, chosen) = logits(inputs, dev);
            fused::categorical(logits, &chosen).unwrap().entropy
        },
        |inputs, _, dev| {
            let log_p = logits(inputs, dev).0.log_softmax::<Axis<1>>();
            -(log_p.clone().exp() * log_p).sum::<_, Axis<1>>()
        },
    ),
];

/// Three inputs, a constant, and the weight of each row in the sum that is differentiated.
fn draw(device: &AnyDevice, rows: usize) -> [Rows<NoneTape>; 5] {
    [(); 5].map(|()| device.sample_normal_like(&(rows,)))
}

/// The result, and then the gradient of each input.
fn run(
    formula: Formula,
    [a, b, c, constant, weights]: &[Rows<NoneTape>; 5],
    device: &AnyDevice,
) -> Vec<Vec<f64>> {
    let y = formula([a, b, c].map(Tensor::trace), constant, device);
    let gradients = (y.clone() * weights.clone()).sum::<Rank0, _>().backward();
    let gradient =
        |x: &Rows<NoneTape>| gradients.try_get(x).map_or(vec![0.0; x.shape().0], |it| it.as_vec());
    vec![y.as_vec(), gradient(a), gradient(b), gradient(c)]
}

#[test]
fn each_formula_and_its_gradients_match_plain_ops() {
    for (precision, tolerance) in [(Precision::F32, 2e-5), (Precision::F64, 1e-12)] {
        let device = any_device(1, precision);
        for (rows, (name, fused, plain)) in
            [1, 17, 150].into_iter().flat_map(|rows| FORMULAS.map(|it| (rows, it)))
        {
            let inputs = draw(&device, rows);
            let [found, expected] =
                [fused, plain].map(|formula| run(formula, &inputs, &device).concat());
            assert_close(name, &found, &expected, tolerance);
        }
    }
}

#[test]
fn each_formulas_gradients_match_finite_differences() {
    let device = any_device(2, Precision::F64);
    for (name, fused, _) in FORMULAS {
        let inputs = draw(&device, 40);
        for (moved, found) in run(fused, &inputs, &device)[1..].iter().enumerate() {
            // Each row's result depends on that row alone, so all can be moved at once.
            let [above, below] = [1e-6, -1e-6].map(|offset| {
                let shifted = |at: usize| {
                    (inputs[at].clone() + if at == moved { offset } else { 0.0 }).taped()
                };
                fused([0, 1, 2].map(shifted), &inputs[3], &device)
            });
            let slopes = ((above - below) * inputs[4].clone() / 2e-6).as_vec();
            assert_close(name, found, &slopes, 1e-7);
        }
    }
}

#[test]
fn normalizing_the_last_axis_matches_plain_ops() {
    for (precision, tolerance) in [(Precision::F32, 1e-4), (Precision::F64, 1e-12)] {
        let device = any_device(4, precision);
        for shape in [(1, 1), (3, 2), (5, 37), (70, 128), (2, 2100)] {
            let [x, weights]: [Any<(usize, usize)>; 2] =
                [(); 2].map(|()| device.sample_normal_like(&shape));
            let fused = x.trace().normalize::<Axis<1>>(0.1);
            let mean = x.trace().mean::<(usize,), Axis<1>>().broadcast_like::<_, Axis<1>>(&shape);
            let deviation = (x.trace().var::<(usize,), Axis<1>>() + 0.1).sqrt();
            let plain = (x.trace() - mean) / deviation.broadcast_like::<_, Axis<1>>(&shape);
            let [found, expected] = [fused, plain].map(|y| {
                let gradients = (y.clone() * weights.clone()).sum::<Rank0, _>().backward();
                [y.as_vec(), gradients.get(&x).as_vec()].concat()
            });
            assert_close("normalize", &found, &expected, tolerance);
        }
    }
}

#[test]
fn a_nan_is_kept_and_what_does_not_fit_is_an_error() {
    let device = any_device(3, Precision::F32);
    let nans = [(); 5].map(|()| device.tensor_from_slice(&[f64::NAN], (1,)));
    for (name, fused, _) in FORMULAS {
        assert!(run(fused, &nans, &device)[0][0].is_nan(), "{name}");
    }
    let ([two, ..], [three, ..]) = (draw(&device, 2), draw(&device, 3));
    let error = fused::regression_loss(two.clone(), &three, None).err().unwrap();
    assert_eq!(error.to_string(), "regression_loss: shapes [2] and [3] do not match");
    assert!(fused::regression_loss(two.clone(), &two, Some(0.0)).is_err());
    let choose = |choices: &[u32]| {
        let chosen: Tensor<_, u32, _> = device.tensor_from_slice(choices, (choices.len(),));
        fused::categorical(three.clone().reshape_like(&(1, 3)), &chosen).is_ok()
    };
    assert_eq!([choose(&[2]), choose(&[3]), choose(&[0, 0])], [true, false, false]);
}
