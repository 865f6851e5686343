//! Every kernel against the CPU's, in both dtypes, at the sizes where its launch changes form.

use thorndike_engine::nn::modules::{Convolution, Convolution1D, Dense, GruCell, LstmCell};
use thorndike_engine::prelude::*;

type Any<S, T = NoneTape> = Tensor<S, AnyFloat, AnyDevice, T>;
type Traced = Any<(usize,), OwnedTape>;
type Binary = fn(Traced, Traced) -> Traced;

const NAN: f64 = f64::NAN;
const INFINITY: f64 = f64::INFINITY;
const AWKWARD: [f64; 12] =
    [0.0, -0.0, 1.0, -1.0, 0.5, 1e-20, -30.0, 30.0, 200.0, INFINITY, -INFINITY, NAN];

/// `work` must give the same on both devices, but for the rounding of sums of `terms` terms.
#[track_caller]
fn agree(what: impl std::fmt::Debug, terms: usize, work: impl Fn(&AnyDevice) -> Vec<f64>) {
    let _turn = crate::gpu();
    for (precision, epsilon) in
        [(Precision::F32, f32::EPSILON.into()), (Precision::F64, f64::EPSILON)]
    {
        let expected = work(&AnyDevice::cpu(Cpu::default(), precision));
        let found = work(&AnyDevice::cuda(0, Cpu::default(), precision).unwrap());
        assert_eq!(found.len(), expected.len());
        for (at, (a, b)) in found.into_iter().zip(expected).enumerate() {
            let allowed = epsilon * (16.0 + terms as f64) * b.abs().max(1.0);
            let is_close =
                a == b || (a.is_nan() && b.is_nan()) || (b.is_finite() && (a - b).abs() <= allowed);
            assert!(is_close, "{what:?} in {precision:?}: element {at} is {a}, not {b}");
        }
    }
}

/// `y`, and the gradients of a randomly weighted sum of it.
fn with_gradients<S: Shape>(
    device: &AnyDevice,
    y: Any<S, OwnedTape>,
    of: impl Fn(&Gradients) -> Vec<f64>,
) -> Vec<f64> {
    let values = y.as_vec();
    let weights: Any<_> = device.sample_normal_like(&(values.len(),));
    let gradients = (y.reshape_like(&weights) * weights).sum::<Rank0, _>().backward();
    [values, of(&gradients)].concat()
}

#[test]
fn unary_ops_and_their_gradients() {
    let ops: [fn(Traced) -> Traced; 22] = [
        Tensor::negate,
        Tensor::abs,
        Tensor::square,
        Tensor::sqrt,
        Tensor::exp,
        Tensor::ln,
        Tensor::tanh,
        Tensor::sigmoid,
        Tensor::softplus,
        Tensor::relu,
        Tensor::recip,
        Tensor::sin,
        Tensor::cos,
        Tensor::gelu,
        |x| x.powf(2.5),
        |x| x.powf(3.0),
        |x| x.powf(0.0),
        |x| x + 0.3,
        |x| x * 0.3,
        |x| x / 0.3,
        |x| x.clamp(-1.0, 0.5),
        |x| x.huber(0.7),
    ];
    for (index, op) in ops.into_iter().enumerate() {
        agree(index, 0, |device| {
            let values: Vec<_> = (-150..150).map(|i| f64::from(i) / 47.0).chain(AWKWARD).collect();
            let x: Any<_> = device.tensor_from_slice(&values, (values.len(),));
            with_gradients(device, op(x.trace()), |gradients| gradients.get(&x).as_vec())
        });
    }
}

#[test]
fn binary_ops_comparisons_and_their_gradients() {
    let ops: [Binary; 10] = [
        |a, b| a + b,
        |a, b| a - b,
        |a, b| a * b,
        |a, b| a / b,
        Tensor::minimum,
        Tensor::maximum,
        |a, b| a.eq(&b).choose(a, -b),
        |a, b| a.ne(&b).choose(a, -b),
        |a, b| a.lt(&b).choose(a, -b),
        |a, b| a.le(&b).choose(a, -b),
    ];
    for (index, op) in ops.into_iter().enumerate() {
        agree(index, 0, |device| {
            let pairs =
                [AWKWARD.repeat(AWKWARD.len()), AWKWARD.map(|x| [x; AWKWARD.len()]).concat()];
            let [a, b]: [Any<_>; 2] =
                pairs.map(|values| device.tensor_from_slice(&values, (values.len(),)));
            let both = |gradients: &Gradients| {
                [gradients.get(&a).as_vec(), gradients.get(&b).as_vec()].concat()
            };
            with_gradients(device, op(a.trace(), b.trace()), both)
        });
    }
}

#[test]
fn casts_saturate_and_dropout_draws_the_same_mask() {
    agree("casts", 0, |device| {
        let values = [&AWKWARD[..], &[254.9, 255.5, 1e6, 5e9]].concat();
        let x: Any<_> = device.tensor_from_slice(&values, (values.len(),));
        let (bytes, words) = (x.clone().to_dtype::<u8>(), x.clone().to_dtype::<u32>());
        let casts = [
            bytes.clone().to_dtype::<u32>(),
            words.clone().to_dtype::<u8>().to_dtype(),
            words.clone(),
        ];
        let mut all: Vec<_> =
            casts.into_iter().flat_map(|x| x.to_dtype::<f64>().as_vec()).collect();
        all.extend([bytes.total(), words.total()].map(|total| total.read().unwrap()));
        let ones: Any<_> = device.ones_like(&(700,));
        [all, x.to_dtype::<f32>().to_dtype::<f64>().as_vec(), ones.dropout(device, 0.3).as_vec()]
            .concat()
    });
}

#[test]
fn reductions_in_one_thread_one_block_and_many_blocks() {
    let shapes = [
        (1, 1, 1),
        (300, 3, 1),
        (5, 17, 1),
        (3, 2100, 1),
        (1, 70_001, 1),
        (2, 40, 3),
        (1, 130, 67),
        (2, 3001, 9),
    ];
    for shape in shapes {
        agree(shape, shape.1, |device| {
            let x: Any<_> = device.sample_normal_like(&shape);
            let sums = x.trace().sum::<(usize, usize), Axis<1>>() + x.trace().max::<_, Axis<1>>();
            let largest =
                x.clone().reshape_like(&(shape.0 * shape.2, shape.1)).argmax().to_dtype::<f64>();
            [with_gradients(device, sums, |gradients| gradients.get(&x).as_vec()), largest.as_vec()]
                .concat()
        });
        agree(shape, shape.0 * shape.1 * shape.2, |device| {
            let x: Any<_> = device.sample_normal_like(&shape);
            vec![x.total().read().unwrap()]
        });
    }
}

#[test]
fn the_first_of_equals_and_any_nan_is_the_largest() {
    agree("argmax", 0, |device| {
        let mut rows = [[-INFINITY; 100], [1.0; 100], [1.0; 100], [1.0; 100]];
        (rows[1][37], rows[1][64], rows[2][99]) = (2.0, 2.0, 2.0);
        (rows[3][3], rows[3][50], rows[3][64]) = (INFINITY, NAN, NAN);
        let x: Any<_> = device.tensor_from_slice(rows.as_flattened(), (4, 100));
        [x.argmax().to_dtype::<f64>().as_vec(), x.max::<(usize,), Axis<1>>().as_vec()].concat()
    });
}

#[test]
fn products_with_every_side_different_or_empty() {
    for sizes @ (pairs, m, k, n) in [
        (1, 1, 1, 1),
        (1, 7, 5, 3),
        (3, 2, 9, 4),
        (1, 1, 40, 33),
        (2, 3, 0, 2),
        (1, 0, 3, 2),
        (65_540, 1, 2, 1),
    ] {
        agree(sizes, m + k + n, |device| {
            let (a, b): (Any<_>, Any<_>) = (
                device.sample_normal_like(&(pairs, m, k)),
                device.sample_normal_like(&(pairs, k, n)),
            );
            let both = |gradients: &Gradients| {
                [gradients.get(&a).as_vec(), gradients.get(&b).as_vec()].concat()
            };
            with_gradients(device, a.trace().matmul(b.trace()), both)
        });
    }
}

#[test]
fn convolutions_and_pools_with_strides_and_padding() {
    for window @ (kernel, stride, padding) in
        [(1, 1, 0), (3, 1, 1), (3, 2, 0), (2, 3, 1), (4, 2, 2)]
    {
        agree(window, 200, |device| {
            let images: Any<_> = device.sample_normal_like(&(2, 3, 7, 9));
            let filters: Any<_> = device.sample_normal_like(&(4, 3, kernel, kernel));
            let of_images = |gradients: &Gradients| gradients.get(&images).as_vec();
            let of_both = |gradients: &Gradients| {
                [of_images(gradients), gradients.get(&filters).as_vec()].concat()
            };
            // The zeros that `relu` leaves are ties.
            let pools = images.trace().relu().max_pool2d(kernel, stride, padding)
                + images.trace().avg_pool2d(kernel, stride, padding);
            let convolved = images.trace().conv2d(filters.trace(), stride, padding);
            [with_gradients(device, pools, of_images), with_gradients(device, convolved, of_both)]
                .concat()
        });
    }
}

/// The gradients of `x` and of all the parameters.
fn all_gradients<S: Shape>(
    x: &Any<S>,
    model: &dyn TensorCollection,
    found: &Gradients,
) -> Vec<f64> {
    let parameters = model.named_parameters();
    let parameters = parameters.iter().flat_map(|named| found.get(named.parameter));
    found.get(x).as_vec().into_iter().chain(parameters).collect()
}

#[test]
fn convolutions_with_a_bias_and_a_fused_activation() {
    agree("images", 200, |device| {
        let conv = |sizes, stride| {
            Convolution::<_, _, AnyFloat, _>::new(device, sizes, 2, stride, 1).unwrap()
        };
        let model = (conv((3, 8), 2), Tanh, conv((8, 5), 1), ReLU);
        let x: Any<_> = device.sample_normal_like(&(2, 3, 5, 4));
        with_gradients(device, model.forward(x.trace()), |found| all_gradients(&x, &model, found))
    });
    agree("sequences", 200, |device| {
        let model =
            (Convolution1D::<_, _, AnyFloat, _>::new(device, (3, 4), 3, 2, 2).unwrap(), Sigmoid);
        let x: Any<_> = device.sample_normal_like(&(2, 3, 9));
        with_gradients(device, model.forward(x.trace()), |found| all_gradients(&x, &model, found))
    });
}

#[test]
fn recurrent_cells_along_sequences_with_and_without_resets() {
    for sizes @ (steps, sequences, width, resets) in
        [(1, 1, 1, true), (4, 3, 5, true), (3, 9, 33, false)]
    {
        agree(sizes, 200, |device| {
            let gru = GruCell::<AnyFloat, _>::new(device, 2, width).unwrap();
            let lstm = LstmCell::<AnyFloat, _>::new(device, width, width).unwrap();
            let x: Any<_> = device.sample_normal_like(&(steps * sequences, 2));
            let start: Any<_> = device.sample_normal_like(&(sequences, 2 * width));
            let mask: Vec<_> = (0..steps * sequences).map(|row| f64::from(row % 4 != 1)).collect();
            let mask = resets.then(|| device.tensor_from_slice(&mask, (mask.len(),)));
            let y = gru.unroll(x.trace(), start.trace().columns(0..width), mask.as_ref()).unwrap();
            let y = lstm.unroll(y, start.trace(), mask.as_ref()).unwrap();
            with_gradients(device, y, |found| {
                [all_gradients(&x, &gru, found), all_gradients(&start, &lstm, found)].concat()
            })
        });
    }
}

#[test]
fn picking_joining_and_permuting() {
    for shape @ (outer, len, inner) in [(1, 5, 1), (3, 4, 2), (2, 700, 100), (70_000, 2, 1)] {
        agree(shape, 8, |device| {
            let x: Any<_> = device.sample_normal_like(&shape);
            let picks: Vec<_> = (0..outer * 3).map(|i| (i * i * 7 % len) as u32).collect();
            let picked = x.trace().gather(device.tensor_from_slice(&picks, (outer, 3)));
            let joined = picked.concat(x.trace().slice((.., 1..2, ..)), Axis::<1>);
            let turned = joined.reshape_like(&(outer, 4, inner)).permute::<_, Axes3<2, 0, 1>>();
            with_gradients(device, turned, |gradients| gradients.get(&x).as_vec())
        });
    }
}

#[test]
fn optimisers_over_more_parameters_than_one_launch_takes() {
    type Make = fn(&dyn TensorCollection) -> Box<dyn Optimizer>;
    const DECAY: Option<WeightDecay> = Some(WeightDecay::Decoupled(0.1));
    let optimisers: [Make; 3] = [
        |model| {
            Box::new(Adam::new(
                model,
                AdamConfig { weight_decay: DECAY, eps: 1e-3, ..Default::default() },
            ))
        },
        |model| {
            let (momentum, weight_decay) =
                (Some(Momentum::Nesterov(0.9)), Some(WeightDecay::L2(0.1)));
            Box::new(Sgd::new(model, SgdConfig { lr: 0.1, momentum, weight_decay }))
        },
        |model| {
            let config = RMSpropConfig {
                momentum: Some(0.5),
                centered: true,
                eps: 1e-2,
                ..Default::default()
            };
            Box::new(RMSprop::new(model, config))
        },
    ];
    for (index, make) in optimisers.into_iter().enumerate() {
        agree(index, 100, |device| {
            let widths = [3, 100, 90, 4, 4, 4, 4, 4, 4, 4, 2];
            let layer = |pair: &[usize]| {
                Box::new((Dense::<_, _, AnyFloat, _>::new(device, pair[0], pair[1]).unwrap(), Tanh))
            };
            let mut model: Vec<_> = widths.windows(2).map(layer).collect();
            let (mut target, mut optimiser) = (model.clone(), make(&model));
            optimiser.set_max_grad_norm(Some(0.05));
            for _ in 0..5 {
                let x: Any<_> = device.sample_normal_like(&(6, 3));
                let gradients = model.forward(x.taped()).square().sum::<Rank0, _>().backward();
                optimiser.update(&mut model, &gradients).unwrap();
                target.soft_update(&model, 0.3).unwrap();
            }
            target
                .named_parameters()
                .iter()
                .flat_map(|named| named.parameter.values().unwrap())
                .collect()
        });
    }
}
