//! The statistics of Agarwal et al., "Deep Reinforcement Learning at the Edge of the Statistical
//! Precipice" (2021), for one task. Every sample here is sorted, finite and not empty.

use serde::Serialize;
use thorndike_envs::Rng;

/// A statistic, with the 95% interval of a percentile bootstrap over seeds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Estimate {
    /// The statistic of the runs themselves.
    pub value: f64,
    /// The lower and upper ends. One seed gives none.
    pub interval: Option<[f64; 2]>,
}

/// The mean of what is left without the lowest and the highest quarter, each rounded down.
pub(super) fn interquartile_mean([sample]: [&[f64]; 1]) -> f64 {
    let middle = &sample[sample.len() / 4..sample.len() - sample.len() / 4];
    middle.iter().sum::<f64>() / middle.len() as f64
}

/// The chance that a draw from `ours` is above one from `theirs`. A tie counts as half.
pub(super) fn probability_of_improvement([ours, theirs]: [&[f64]; 2]) -> f64 {
    let halves = ours.iter().map(|score| {
        theirs.partition_point(|other| other < score)
            + theirs.partition_point(|other| other <= score)
    });
    halves.sum::<usize>() as f64 / (2 * ours.len() * theirs.len()) as f64
}

/// Each sample is resampled by itself. The same samples always give the same interval.
pub(super) fn estimate<const N: usize>(
    samples: [&[f64]; N],
    statistic: fn([&[f64]; N]) -> f64,
    resamples: usize,
) -> Estimate {
    let interval = samples.iter().all(|sample| sample.len() > 1).then(|| {
        let mut rng = Rng::stream(0, "bootstrap", 0);
        let mut drawn = samples.map(<[f64]>::to_vec);
        let mut values = vec![0.0; resamples];
        for value in &mut values {
            for (drawn, sample) in drawn.iter_mut().zip(samples) {
                drawn.fill_with(|| sample[rng.below(sample.len())]);
                drawn.sort_unstable_by(f64::total_cmp);
            }
            *value = statistic(drawn.each_ref().map(Vec::as_slice));
        }
        let tail = resamples / 40;
        [tail, resamples - 1 - tail]
            .map(|rank| *values.select_nth_unstable_by(rank, f64::total_cmp).1)
    });
    Estimate { value: statistic(samples), interval }
}

pub(super) fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values
}
