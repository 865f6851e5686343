//! Convolutions and unrolled cells against the same formulas in plain ops, and against finite
//! differences.

use thorndike_engine::nn::modules::{Convolution, Convolution1D, GruCell, LstmCell};
use thorndike_engine::{Error, prelude::*};

use crate::device::any_device;
use crate::fixture::assert_close;
use crate::ops::{weighted, weights};

type Any<S, T = OwnedTape> = Tensor<S, AnyFloat, AnyDevice, T>;
type Flat = Any<(usize,)>;
type Rows = Any<(usize, usize)>;

fn flat<S: Shape>(x: Any<S>) -> Flat {
    let len = x.as_vec().len();
    x.reshape_like(&(len,))
}

/// `fused` runs `model` on `len` numbers. `plain` is also given the parameters, flat and in order.
fn check<M: TensorCollection>(
    dev: &AnyDevice,
    (mut model, len): (M, usize),
    fused: impl Fn(&M, Flat) -> Flat,
    plain: impl Fn(Flat, &[Flat]) -> Flat,
) {
    let tensor =
        |values: &[f64]| -> Any<_, NoneTape> { dev.tensor_from_slice(values, (values.len(),)) };
    let x: Any<_, NoneTape> = dev.sample_normal_like(&(len,));
    let (output, found) = weighted(dev, fused(&model, x.trace()));
    let (mut values, mut gradients) = (vec![x.as_vec()], vec![found.get(&x).as_vec()]);
    for named in model.named_parameters() {
        values.push(named.parameter.values().unwrap());
        gradients.push(found.get(named.parameter));
    }

    let leaves: Vec<_> = values.iter().map(|values| tensor(values)).collect();
    let traced: Vec<_> = leaves.iter().map(Tensor::trace).collect();
    let (expected, found) = weighted(dev, plain(traced[0].clone(), &traced[1..]));
    assert_close("output", &output, &expected, 1e-12);
    for (index, (leaf, gradient)) in leaves.iter().zip(&gradients).enumerate() {
        assert_close(&format!("gradient {index}"), gradient, &found.get(leaf).as_vec(), 1e-12);
    }

    // Along one uneven direction for each operand.
    const STEP: f64 = 1e-6;
    let dot = |x: &[f64]| x.iter().zip(weights(x.len())).map(|(x, weight)| x * weight).sum::<f64>();
    for (index, gradient) in gradients.iter().enumerate() {
        let [above, below] = [STEP, -STEP].map(|step| {
            let mut moved = values.clone();
            moved[index]
                .iter_mut()
                .zip(weights(gradient.len()))
                .for_each(|(x, by)| *x += step * by);
            for (named, values) in model.named_parameters_mut().into_iter().zip(&moved[1..]) {
                named.parameter.set_values(values).unwrap();
            }
            dot(&fused(&model, tensor(&moved[0]).taped()).as_vec())
        });
        let slope = (above - below) / (2.0 * STEP);
        assert_close(&format!("slope {index}"), &[dot(gradient)], &[slope], 1e-6);
    }
}

/// A product over gathered patches. `window` and `padding` are down and across.
fn plain_conv(
    dev: &AnyDevice,
    (x, [batch, channels, height, width]): (Flat, [usize; 4]),
    parameters: &[Flat],
    (window, stride, padding): ([usize; 2], usize, [usize; 2]),
) -> Flat {
    let rows = (height + 2 * padding[0] - window[0]) / stride + 1;
    let columns = (width + 2 * padding[1] - window[1]) / stride + 1;
    let (patches, len) = (batch * rows * columns, channels * window[0] * window[1]);
    let pixel = |patch: usize, k: usize| {
        let down = (patch / columns % rows * stride + k / window[1] % window[0])
            .checked_sub(padding[0])?;
        let across = (patch % columns * stride + k % window[1]).checked_sub(padding[1])?;
        let plane = patch / columns / rows * channels + k / window[1] / window[0];
        (down < height && across < width).then_some(1 + (plane * height + down) * width + across)
    };
    let picks: Vec<_> =
        (0..patches * len).map(|at| pixel(at / len, at % len).unwrap_or(0) as u32).collect();
    let zero: Any<_, NoneTape> = dev.zeros_like(&(1usize,));
    let picked = zero.concat_rows(x).gather(dev.tensor_from_slice(&picks, (picks.len(),)));
    let y = affine(picked.reshape_like(&(patches, len)), &parameters[0], &parameters[1]);
    let filters = y.shape().1;
    flat(y.reshape_like(&(batch, rows * columns, filters)).permute::<_, Axes3<0, 2, 1>>())
}

fn affine(x: Rows, weight: &Flat, bias: &Flat) -> Rows {
    let weight = weight.clone().reshape_like(&(bias.shape().0, x.shape().1));
    let y = x.matmul(weight.transpose());
    bias.clone().broadcast_like::<_, Axis<0>>(&y) + y
}

#[test]
fn convolutions_with_their_activations() {
    let dev = &any_device(0, Precision::F64);
    // With 4 or 8 channels a line of a patch is whole cache lines, so a ReLU's zeros are skipped.
    for (images, kernel, stride, padding) in
        [([2, 3, 5, 4], 3, 2, 1), ([2, 4, 5, 6], 2, 1, 0), ([1, 8, 3, 4], 3, 2, 2)]
    {
        let (shape, len) = (images.into(), images.iter().product());
        let shaped = |x: Flat| x.reshape_like::<(usize, usize, usize, usize)>(&shape);
        let layer = || {
            Convolution::<_, _, AnyFloat, _>::new(dev, (images[1], 5), kernel, stride, padding)
                .unwrap()
        };
        let plain = |x, parameters: &[Flat]| {
            plain_conv(dev, (x, images), parameters, ([kernel; 2], stride, [padding; 2]))
        };
        check(dev, (layer(), len), |it, x| flat(it.forward(shaped(x))), plain);
        check(
            dev,
            ((layer(), ReLU), len),
            |it, x| flat(it.forward(shaped(x))),
            |x, it| plain(x, it).relu(),
        );
        check(
            dev,
            ((layer(), Tanh), len),
            |it, x| flat(it.forward(shaped(x))),
            |x, it| plain(x, it).tanh(),
        );
    }
}

#[test]
fn convolutions_along_sequences() {
    let dev = &any_device(1, Precision::F64);
    for (channels, kernel, stride, padding) in [(3, 3, 2, 2), (4, 2, 1, 0), (8, 3, 1, 1)] {
        let layer =
            Convolution1D::<_, _, AnyFloat, _>::new(dev, (channels, 5), kernel, stride, padding)
                .unwrap();
        let window = ([1, kernel], stride, [0, padding]);
        check(
            dev,
            ((layer, ReLU), 2 * channels * 7),
            |model, x| flat(model.forward(x.reshape_like(&(2, channels, 7)))),
            |x, parameters| plain_conv(dev, (x, [2, channels, 1, 7]), parameters, window).relu(),
        );
    }
}

fn gru_step(x: Rows, state: Rows, [w_ih, w_hh, b_ih, b_hh]: &[Flat; 4]) -> Rows {
    let n = state.shape().1;
    let (x, h) = (affine(x, w_ih, b_ih), affine(state.clone(), w_hh, b_hh));
    let gate = |index: usize| (x.clone() + h.clone()).columns(index * n..(index + 1) * n).sigmoid();
    let candidate = (x.columns(2 * n..3 * n) + gate(0) * h.columns(2 * n..3 * n)).tanh();
    (-gate(1) + 1.0) * candidate + gate(1) * state
}

fn lstm_step(x: Rows, state: Rows, [w_ih, w_hh, b_ih, b_hh]: &[Flat; 4]) -> Rows {
    let n = state.shape().1 / 2;
    let sums = affine(x, w_ih, b_ih) + affine(state.columns(0..n), w_hh, b_hh);
    let gate = |index: usize| sums.columns(index * n..(index + 1) * n);
    let cell = gate(1).sigmoid() * state.columns(n..2 * n) + gate(0).sigmoid() * gate(2).tanh();
    (gate(3).sigmoid() * cell.clone().tanh()).concat_columns(cell)
}

#[test]
fn cells_unrolled_from_any_state_through_resets() {
    const INPUTS: usize = 3;
    let dev = &any_device(2, Precision::F64);
    for (steps, sequences, width) in [(1, 2, 1), (4, 3, 5), (3, 2, 19)] {
        let rows = steps * sequences;
        let mask: Vec<_> = (0..rows).map(|row| f64::from(row % 4 != 1)).collect();
        let continues: Any<_, NoneTape> = dev.tensor_from_slice(&mask, (rows,));
        // The inputs, and then the first states.
        let split = |x: Flat| {
            let (seam, len) = (rows * INPUTS, x.shape().0);
            let start = x.rows(seam..len).reshape_like(&(sequences, (len - seam) / sequences));
            (x.rows(0..seam).reshape_like(&(rows, INPUTS)), start)
        };
        let plain = |step: fn(Rows, Rows, &[Flat; 4]) -> Rows, x, parameters: &[Flat]| {
            let ((x, mut state), mut states) = (split(x), Vec::new());
            for rows in (0..steps).map(|step| step * sequences..(step + 1) * sequences) {
                let kept = continues.rows(rows.clone()).broadcast_like::<_, Axis<1>>(&state);
                state = step(x.rows(rows), state * kept, parameters.try_into().unwrap());
                states.push(state.clone());
            }
            flat(Rows::concat_all_rows(&states))
        };
        macro_rules! check_cell {
            ($cell:ident, $parts:literal, $step:ident) => {
                let cell = $cell::<AnyFloat, _>::new(dev, INPUTS, width).unwrap();
                let fused = |cell: &$cell<_, _>, x| {
                    let (x, start) = split(x);
                    flat(cell.unroll(x, start, Some(&continues)).unwrap())
                };
                let len = rows * INPUTS + sequences * $parts * width;
                check(dev, (cell, len), fused, |x, parameters| plain($step, x, parameters));
            };
        }
        check_cell!(GruCell, 1, gru_step);
        check_cell!(LstmCell, 2, lstm_step);
    }
}

#[test]
fn a_cell_refuses_sizes_that_do_not_fit_and_takes_an_empty_batch() {
    let dev = &any_device(3, Precision::F64);
    let cell = LstmCell::<AnyFloat, _>::new(dev, 3, 2).unwrap();
    let zeros = |rows: usize, columns: usize| -> Rows { dev.zeros_like(&(rows, columns)).taped() };
    let refusal = |result: Result<Rows, Error>| result.unwrap_err().to_string();
    assert!(refusal(cell.unroll(zeros(5, 3), zeros(2, 4), None)).contains("5 rows are not whole"));
    assert!(refusal(cell.unroll(zeros(5, 3), zeros(0, 4), None)).contains("0 sequences"));
    assert!(refusal(cell.unroll(zeros(4, 3), zeros(2, 2), None)).contains("[2, 4]"));
    let short = dev.zeros_like(&(3,));
    assert!(refusal(cell.unroll(zeros(4, 3), zeros(2, 4), Some(&short))).contains("[3]"));
    assert!(refusal(cell.try_forward((zeros(4, 3), zeros(2, 4)))).contains("[4, 3]"));

    for sequences in [0, 2] {
        let (states, gradients) =
            weighted(dev, cell.unroll(zeros(0, 3), zeros(sequences, 4), None).unwrap());
        assert!(states.is_empty());
        assert_eq!(gradients.get(cell.named_parameters()[1].parameter), [0.0; 16]);
    }
}
