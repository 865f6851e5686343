//! Ops against plain loops, over seeded shapes that are often empty, of size 1 or ragged.

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use thorndike_engine::prelude::*;

use crate::device::{TOLERANCE, TestDevice, TestDtype, TestTensor, values};
use crate::fixture::assert_close;

type Four = (usize, usize, usize, usize);

struct Trial {
    dev: TestDevice,
    rng: Xoshiro256PlusPlus,
}

fn trials(count: u64) -> impl Iterator<Item = Trial> {
    (0..count).map(|seed| Trial {
        dev: TestDevice::seed_from_u64(seed),
        rng: Xoshiro256PlusPlus::seed_from_u64(seed),
    })
}

impl Trial {
    fn sizes<const N: usize>(&mut self) -> [usize; N] {
        [(); N].map(|()| [0, 1, 1, 2, 2, 3, 3, 3, 4, 5, 5, 9, 17][self.rng.random_range(0..13)])
    }

    /// Cut from a larger tensor with its axes reversed, which elsewhere would be a strided view.
    fn tensor(&self, [a, b, c, d]: [usize; 4]) -> TestTensor<Four> {
        let larger: TestTensor<Four> = self.dev.sample_normal_like(&(d, c + 1, b, a));
        larger.permute::<_, Axes4<3, 2, 1, 0>>().slice((.., .., 1.., ..))
    }

    /// Checks `y` and its gradients, given each element of `y` as a sum of terms. A term is a factor
    /// times at most one element of each input.
    #[track_caller]
    fn check<S: Shape, const N: usize>(
        &self,
        inputs: [&TestTensor<Four>; N],
        y: TestTensor<S, OwnedTape>,
        sums: impl Iterator<Item = Vec<(f64, [Option<usize>; N])>>,
    ) {
        let (x, dy) = (inputs.map(values), self.dev.sample_normal_like(&y));
        let (mut expected, mut slopes) = (Vec::new(), x.each_ref().map(|x| vec![0.0; x.len()]));
        let (sums, weights): (Vec<_>, _) = (sums.collect(), values(&dy));
        assert_eq!(sums.len(), weights.len());
        for (terms, dy) in sums.into_iter().zip(weights) {
            let mut sum = 0.0;
            for (factor, places) in terms {
                let without = |skipped| -> f64 {
                    (0..N)
                        .filter(|&i| i != skipped)
                        .filter_map(|i| Some(x[i][places[i]?]))
                        .product()
                };
                sum += factor * without(N);
                (0..N).for_each(|i| {
                    places[i].into_iter().for_each(|at| slopes[i][at] += dy * factor * without(i))
                });
            }
            expected.push(sum);
        }
        assert_close("value", &values(&y), &expected, TOLERANCE);
        let gradients = (y * dy).reshape_like(&(expected.len(),)).sum::<Rank0, _>().backward();
        for (input, slopes) in inputs.into_iter().zip(slopes) {
            assert_close("gradient", &values(&gradients.get(input)), &slopes, TOLERANCE);
        }
    }
}

fn positions<const N: usize>(dims: [usize; N]) -> impl Iterator<Item = [usize; N]> {
    (0..dims.iter().product()).map(move |flat: usize| {
        std::array::from_fn(|axis| flat / dims[axis + 1..].iter().product::<usize>() % dims[axis])
    })
}

fn flat(dims: [usize; 4], position: [usize; 4]) -> Option<usize> {
    dims.into_iter()
        .zip(position)
        .try_fold(0, |flat, (len, at)| (at < len).then(|| flat * len + at))
}

fn copy(dims: [usize; 4], position: [usize; 4]) -> Vec<(f64, [Option<usize>; 1])> {
    vec![(1.0, [flat(dims, position)])]
}

#[test]
fn every_permutation_moves_each_element_to_its_place() {
    macro_rules! orders {
        ($($a:literal $b:literal $c:literal $d:literal,)*) => {
            [$(([$a, $b, $c, $d], Tensor::permute::<Four, Axes4<$a, $b, $c, $d>> as fn(TestTensor<Four, OwnedTape>) -> _)),*]
        };
    }
    let orders: [([usize; 4], _); 24] = orders!(
        0 1 2 3, 0 1 3 2, 0 2 1 3, 0 2 3 1, 0 3 1 2, 0 3 2 1, 1 0 2 3, 1 0 3 2, 1 2 0 3, 1 2 3 0, 1 3 0 2, 1 3 2 0,
        2 0 1 3, 2 0 3 1, 2 1 0 3, 2 1 3 0, 2 3 0 1, 2 3 1 0, 3 0 1 2, 3 0 2 1, 3 1 0 2, 3 1 2 0, 3 2 0 1, 3 2 1 0,
    );
    for (mut trial, (order, permute)) in trials(240).zip(orders.into_iter().cycle()) {
        let dims = trial.sizes();
        let x = trial.tensor(dims);
        let source = |to: [usize; 4]| {
            std::array::from_fn(|axis| to[order.iter().position(|&o| o == axis).unwrap()])
        };
        let sums = positions(order.map(|axis| dims[axis])).map(|to| copy(dims, source(to)));
        trial.check([&x], permute(x.trace()), sums);
    }
}

#[test]
fn slices_joins_and_stacks_copy_the_right_elements() {
    for mut trial in trials(60) {
        let (dims @ [a, b, c, d], [extra]) = (trial.sizes(), trial.sizes());
        let (x, other) = (trial.tensor(dims), trial.tensor([a, extra, c, d]));
        let [from, to] = [b, d].map(|len| trial.rng.random_range(0..=len));
        let sums =
            positions([a, b - from, c, to]).map(|[i, j, k, l]| copy(dims, [i, j + from, k, l]));
        trial.check([&x], x.trace().slice((.., from.., .., ..to)), sums);

        let sums = positions([a, b + extra, c, d]).map(|at @ [i, j, k, l]| {
            vec![(1.0, [flat(dims, at), flat([a, extra, c, d], [i, j.wrapping_sub(b), k, l])])]
        });
        trial.check([&x, &other], x.trace().concat(other.trace(), Axis::<1>), sums);

        let parts: Vec<_> =
            (0..=extra).map(|n| x.trace().reshape_like(&(a * b, c, d)) * n as f64).collect();
        let sums =
            positions([extra + 1, a * b * c * d]).map(|[n, at]| vec![(n as f64, [Some(at)])]);
        trial.check([&x], parts.stack(), sums);
    }
}

#[test]
fn gathers_and_selections_follow_their_indices_even_when_they_repeat() {
    for mut trial in trials(60) {
        let [a, b, c, d, count] = trial.sizes();
        let dims = [a, b + 1, c, d];
        let x = trial.tensor(dims);
        let picks: Vec<u32> =
            (0..a * (count + 1)).map(|_| trial.rng.random_range(0..=b as u32)).collect();
        let index = trial.dev.tensor_from_slice(&picks[..a * count], (a, count));
        let sums = positions([a, count, c, d])
            .map(|[i, j, k, l]| copy(dims, [i, picks[i * count + j] as usize, k, l]));
        trial.check([&x], x.trace().gather(index), sums);
        let sums = positions([a, c, d]).map(|[i, k, l]| copy(dims, [i, picks[i] as usize, k, l]));
        trial.check([&x], x.trace().select(trial.dev.tensor_from_slice(&picks[..a], (a,))), sums);
    }
}

#[test]
fn sums_broadcasts_and_batched_products_match_their_definitions() {
    for mut trial in trials(60) {
        let [a, b, m, k, n] = trial.sizes();
        let (left, right) = ([a, b, m, k], [a, b, k, n]);
        let (x, y) = (trial.tensor(left), trial.tensor(right));
        let sums = positions([a, b, m, n]).map(|[p, q, i, j]| {
            (0..k).map(|l| (1.0, [flat(left, [p, q, i, l]), flat(right, [p, q, l, j])])).collect()
        });
        trial.check([&x, &y], x.trace().matmul(y.trace()), sums);

        let sums = positions([b, n, k]).map(|[q, _, l]| {
            positions([a, m]).flat_map(|[p, i]| copy(left, [p, q, i, l])).collect()
        });
        trial.check(
            [&x],
            x.trace().sum::<_, Axes2<0, 2>>().broadcast_like::<_, Axis<1>>(&(b, n, k)),
            sums,
        );
    }
}

#[test]
fn convolutions_and_pools_match_their_definitions_or_refuse_the_window() {
    let mut refused = 0;
    for mut trial in trials(150) {
        let [batch, channels, height, width, filters] = trial.sizes();
        let [kernel, stride, padding] =
            [1..4, 1..4, 0..3].map(|range| trial.rng.random_range(range));
        let (images, weights) = (
            [batch.min(3), channels.min(5), height, width],
            [filters, channels.min(5), kernel, kernel],
        );
        let (x, w) = (trial.tensor(images), trial.tensor(weights));
        let convolved = x.trace().try_conv2d(w.trace(), stride, padding);
        let pooled = x.trace().try_avg_pool2d(kernel, stride, padding);
        let fits = height.min(width) + 2 * padding >= kernel;
        assert_eq!(convolved.is_ok(), fits);
        assert_eq!(pooled.is_ok(), fits && 2 * padding <= kernel && height * width > 0);
        let Ok(convolved) = convolved else {
            refused += 1;
            continue;
        };
        let [rows, columns] =
            [height, width].map(|side| (side + 2 * padding - kernel) / stride + 1);
        let pixel = |[image, channel, row, column]: [usize; 4], [down, across]: [usize; 2]| {
            let [y, x] =
                [row * stride + down, column * stride + across].map(|at| at.wrapping_sub(padding));
            flat(images, [image, channel, y, x])
        };
        let sums =
            positions([images[0], filters, rows, columns]).map(|[image, filter, row, column]| {
                let term = |[c, i, j]: [usize; 3]| {
                    Some((
                        1.0,
                        [
                            Some(pixel([image, c, row, column], [i, j])?),
                            flat(weights, [filter, c, i, j]),
                        ],
                    ))
                };
                positions([images[1], kernel, kernel]).filter_map(term).collect()
            });
        trial.check([&x, &w], convolved, sums);

        let Ok(pooled) = pooled else { continue };
        let windows = || {
            positions([images[0], images[1], rows, columns])
                .map(|at| positions([kernel; 2]).filter_map(move |offset| pixel(at, offset)))
        };
        let share = 1.0 / (kernel * kernel) as f64;
        trial.check(
            [&x],
            pooled,
            windows().map(|pixels| pixels.map(|at| (share, [Some(at)])).collect()),
        );
        let numbers = values(&x);
        let largest = windows()
            .map(|pixels| vec![(1.0, [pixels.max_by(|&a, &b| numbers[a].total_cmp(&numbers[b]))])]);
        trial.check([&x], x.trace().max_pool2d(kernel, stride, padding), largest);
    }
    assert!((1..75).contains(&refused));
}

#[test]
fn a_layer_treats_each_item_of_any_batch_as_it_would_alone() {
    type Images =
        (Conv2D<2, 3, 2, 1, 1>, BatchNorm2D<3>, GeLU, MaxPool2D<2>, AvgPoolGlobal, LayerNorm1D<3>);
    type Sequences =
        (GRU<2, 4>, Residual<MultiHeadAttention<4, 2>>, TransformerEncoder<4, 1, 3, 1>, LSTM<4, 3>);
    for mut trial in trials(25) {
        let [batch, height, width] = trial.sizes();
        let model = trial.dev.build_module::<(Images, Sequences), TestDtype>();
        let images = trial.tensor([batch, 2, height + 1, width + 1]);
        let sequences =
            trial.tensor([1, batch, height + 1, 2]).reshape_like(&(batch, height + 1, 2));
        let together = (model.0.forward(images.trace()), model.1.forward(sequences.trace()));
        let mut alone = (Vec::new(), Vec::new());
        for item in (0..batch as u32).map(|item| trial.dev.tensor(item)) {
            alone.0.extend(values(&model.0.forward(images.clone().select(item.clone()))));
            alone.1.extend(values(&model.1.forward(sequences.clone().select(item))));
        }
        assert_close("images", &values(&together.0), &alone.0, TOLERANCE);
        assert_close("sequences", &values(&together.1), &alone.1, TOLERANCE);
        let gradients = (together.0.sum::<Rank0, _>() + together.1.sum::<Rank0, _>()).backward();
        assert_eq!(gradients.get(&images).shape(), images.shape());
        assert_eq!(gradients.get(&sequences).shape(), sequences.shape());
    }
}
