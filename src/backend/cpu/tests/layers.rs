//! The convolution and recurrent kernels, on every vector width and on several thread counts.

use super::*;
use crate::backend::{Cell, Conv, Recurrence, Unroll, UnrollGradient};

type Outputs = Vec<Vec<f64>>;

/// What `work` gives, which must be the same bits however it is run.
fn everywhere(work: impl Fn(&dyn Fn(Kernel<'_>, &mut Buffer)) -> Outputs) -> Outputs {
    let on = |simd, threads| {
        let host = Host { threads: Threads(threads), blas: false };
        work(&|kernel, out| run_on(simd, host, kernel, out).unwrap())
    };
    let expected = on(Simd::best(), 1);
    for (simd, threads) in Simd::available().map(|simd| (simd, 3)).chain([(Simd::best(), 2)]) {
        let is_same = on(simd, threads).iter().zip(&expected).all(|(a, b)| bits(a) == bits(b));
        assert!(is_same, "{simd:?} on {threads} threads");
    }
    expected
}

fn buffer(kind: Kind, values: &[f64]) -> Buffer {
    Buffer::uploaded(PLACE, kind, values).unwrap()
}

/// NaN shows any element that a kernel does not write.
fn blank(kind: Kind, len: usize) -> Buffer {
    buffer(kind, &vec![f64::NAN; len])
}

/// The output, and the gradients of the images, the weight and the bias.
fn conv_by_definition(conv: Conv, [x, weight, bias, dy]: [&[f64]; 4]) -> Outputs {
    let Conv { patches, filters, activation } = conv;
    let ([_, channels, height, width], [down, across]) = (patches.images, patches.window());
    let ([rows, columns], [top, left]) = (patches.positions(), patches.paddings());
    let [mut y, mut dx, mut dweight, mut dbias] = [dy, x, weight, bias].map(|x| vec![0.0; x.len()]);
    for at in 0..y.len() {
        let (image, filter) = (at / columns / rows / filters, at / columns / rows % filters);
        let taps = (0..patches.len()).filter_map(|k| {
            let row =
                (at / columns % rows * patches.stride + k / across % down).checked_sub(top)?;
            let column = (at % columns * patches.stride + k % across).checked_sub(left)?;
            let pixel = ((image * channels + k / across / down) * height + row) * width + column;
            (row < height && column < width).then_some((pixel, k * filters + filter))
        });
        let sum = bias[filter] + taps.clone().map(|(pixel, k)| x[pixel] * weight[k]).sum::<f64>();
        let slope;
        (y[at], slope) = match activation {
            Some(Unary::Relu) => (sum.max(0.0), f64::from(sum > 0.0)),
            Some(_) => (libm::tanh(sum), 1.0 - libm::tanh(sum).powi(2)),
            None => (sum, 1.0),
        };
        dbias[filter] += slope * dy[at];
        for (pixel, k) in taps {
            dx[pixel] += slope * dy[at] * weight[k];
            dweight[k] += slope * dy[at] * x[pixel];
        }
    }
    vec![y, dx, dweight, dbias]
}

#[test]
fn convolutions_match_their_definition_with_the_same_bits_everywhere() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(4);
    // Threads share the first three by images or by products. Then come four stacked frames, and
    // images that are all padding or have no channels.
    let mut cases = vec![
        [11, 16, 9, 10, 3, 1, 1, 70, 0],
        [1, 40, 12, 12, 3, 1, 1, 135, 0],
        [4, 9, 21, 20, 3, 1, 1, 35, 0],
        [2, 4, 24, 20, 8, 4, 0, 32, 0],
        [2, 8, 0, 3, 2, 1, 1, 3, 0],
        [2, 0, 3, 3, 2, 1, 0, 3, 0],
    ];
    cases.extend((0..60).map(|index| {
        let mut case = [4, 5, 9, 9, 5, 4, 4, 20, 4].map(|most| rng.random_range(1..most));
        (case[1], case[6]) = (case[1] * [1, 4, 16][index % 3], case[6] % 3);
        case
    }));
    for [batch, channels, height, width, kernel, stride, padding, filters, axes] in cases {
        let (is_1d, kernel) = (axes == 1, kernel.min(height.min(width) + 2 * padding));
        let images = [batch, channels, if is_1d { 1 } else { height }, width];
        let patches = Patches { images, kernel, stride, padding, is_1d };
        let (outputs, pixels) = (batch * filters * patches.areas().1, images.iter().product());
        let lens = [pixels, patches.len() * filters, filters, outputs];
        let values = lens.map(|len| random::<f64>(&mut rng, len));
        for activation in [None, Some(Unary::Relu), Some(Unary::Tanh)] {
            let conv = Conv { patches, filters, activation };
            let [_, found] = [Kind::F32, Kind::F64].map(|kind| {
                everywhere(|run| {
                    let [x, weight, bias, dy] = &values.each_ref().map(|x| buffer(kind, x));
                    let [mut dx, mut dw, mut db, mut y] = lens.map(|len| blank(kind, len));
                    run(Kernel::Conv { conv, x, weight, bias: Some(bias) }, &mut y);
                    run(Kernel::ConvImageGradient { conv, weight, y: &y, dy }, &mut dx);
                    let dweight = &mut dw;
                    run(Kernel::ConvParameterGradients { conv, x, y: &y, dy, dweight }, &mut db);
                    [y, dx, dw, db].map(|x| x.download().unwrap()).into()
                })
            });
            let expected = conv_by_definition(conv, values.each_ref().map(Vec::as_slice));
            for (index, (found, expected)) in found.iter().zip(&expected).enumerate() {
                let is_close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-9);
                assert!(is_close, "output {index} of {conv:?}");
            }
        }
    }
}

#[test]
fn recurrent_cells_give_the_same_bits_everywhere() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(5);
    // Threads share the products of the last.
    for [steps, sequences, width] in [[1, 1, 1], [5, 3, 16], [4, 7, 37], [2, 90, 130]] {
        for (cell, kind) in
            [Cell::Gru, Cell::Lstm].map(|it| [(it, Kind::F32), (it, Kind::F64)]).concat()
        {
            let (recurrence, rows) =
                (Recurrence { cell, steps, sequences, width }, steps * sequences);
            let [gates, state, parts] =
                [cell.gates(), cell.state_parts(), cell.saved_parts()].map(|parts| parts * width);
            let lens = [rows * gates, width * gates, gates, sequences * state, rows * state];
            let [inputs, weight, bias, start, dy] =
                &lens.map(|len| buffer(kind, &random(&mut rng, len)));
            let mask: Vec<_> = (0..rows).map(|_| f64::from(rng.random_bool(0.8))).collect();
            let continues = Some(&buffer(kind, &mask));
            let outputs = everywhere(|run| {
                let mut all =
                    [state, width, parts, gates, gates].map(|len| blank(kind, rows * len));
                let [y, hidden, saved, dinputs, dterms] = &mut all;
                let dstart = &mut buffer(kind, &vec![0.0; start.len]);
                let op =
                    Unroll { recurrence, inputs, weight, bias, start, continues, hidden, saved };
                run(Kernel::Unroll(op), y);
                let op = UnrollGradient {
                    recurrence,
                    weight,
                    continues,
                    hidden,
                    saved,
                    dy,
                    dterms,
                    dstart,
                };
                run(Kernel::UnrollGradient(op), dinputs);
                all.iter().chain([&*dstart]).map(|x| x.download().unwrap()).collect()
            });
            assert!(outputs.iter().flatten().all(|x| x.is_finite()), "{recurrence:?}");
        }
    }
}
