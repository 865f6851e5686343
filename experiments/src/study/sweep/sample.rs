//! The distributions of a random search.

use serde::Deserialize;
use serde::de::IgnoredAny;
use thorndike_envs::Rng;

use crate::file::Document;

/// Both ends are included.
#[derive(Deserialize)]
pub(super) enum Distribution {
    Uniform(f64, f64),
    LogUniform(f64, f64),
    IntUniform(u32, u32),
    IntLogUniform(u32, u32),
    Choice(Vec<IgnoredAny>),
}

impl Distribution {
    pub fn problem(&self) -> Option<&'static str> {
        let (low, high, logarithmic) = match *self {
            Self::Uniform(low, high) => (low, high, false),
            Self::LogUniform(low, high) => (low, high, true),
            Self::IntUniform(low, high) => (low.into(), high.into(), false),
            Self::IntLogUniform(low, high) => (low.into(), high.into(), true),
            Self::Choice(ref choices) => return choices.is_empty().then_some("there is no choice"),
        };
        if low >= high {
            return Some("the first end must be below the second");
        }
        (logarithmic && low <= 0.0).then_some("both ends must be above 0, for their logarithms")
    }

    /// `written` is this distribution in the sweep file.
    pub fn draw(&self, written: &Document, rng: &mut Rng) -> Document {
        let between = |low: f64, high: f64, share: f64| low * (1.0 - share) + high * share;
        let log_between =
            |low, high, share| libm::exp(between(libm::log(low), libm::log(high), share));
        let share = rng.uniform(0.0, 1.0);
        written.replaced_by(match *self {
            Self::Uniform(low, high) => {
                shorten(between(low, high, share), high - low).clamp(low, high)
            }
            Self::LogUniform(low, high) => {
                let value = log_between(low, high, share);
                shorten(value, (high - low).min(value)).clamp(low, high)
            }
            Self::IntUniform(low, high) => between(low.into(), f64::from(high) + 1.0, share)
                .floor()
                .clamp(low.into(), high.into()),
            Self::IntLogUniform(low, high) => log_between(low.into(), f64::from(high) + 1.0, share)
                .floor()
                .clamp(low.into(), high.into()),
            Self::Choice(ref choices) => {
                let index = (share * choices.len() as f64) as usize;
                let list = written.part("0").expect("`Choice` was read, and so has its list");
                return list.part(&index.to_string()).expect("`share` is below 1");
            }
        })
    }
}

/// `value` with as few digits as keep it within a 2,000th of `scale`, for people to read and type.
fn shorten(value: f64, scale: f64) -> f64 {
    let rounded = (2..17).filter_map(|digits| format!("{value:.digits$e}").parse::<f64>().ok());
    rounded.into_iter().find(|short| (short - value).abs() <= scale / 2000.0).unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use thorndike_agents::Registry;

    use super::*;

    fn draws(text: &str) -> Vec<f64> {
        let written = Document::parse("sweep", text).unwrap();
        let distribution: Distribution = written.read(&Registry::standard()).unwrap();
        let mut rng = Rng::stream(0, text, 0);
        (0..4000)
            .map(|_| distribution.draw(&written, &mut rng).to_string().parse().unwrap())
            .collect()
    }

    #[test]
    fn each_distribution_keeps_to_its_ends_and_has_the_right_quartiles() {
        for (text, low, quartile, high) in [
            ("Uniform(-1, 3)", -1.0, 0.0, 3.0),
            ("Uniform(0.9999, 0.99994)", 0.9999, 0.99991, 0.99994),
            ("LogUniform(1e-8, 1)", 1e-8, 1e-6, 1.0),
            ("IntUniform(5, 8)", 5.0, 5.5, 8.0),
            ("IntLogUniform(1, 15)", 1.0, 1.5, 15.0),
            ("Choice([9, 1, 7, 8])", 1.0, 2.0, 9.0),
        ] {
            let draws = draws(text);
            let below = draws.iter().filter(|&&draw| draw < quartile).count();
            assert!((900..1100).contains(&below), "{text}: {below}");
            assert!(draws.iter().all(|draw| (low..=high).contains(draw)), "{text}");
            if !text.starts_with(['U', 'L']) {
                assert!(draws.contains(&high) && draws.iter().all(|draw| draw.fract() == 0.0));
            }
        }
    }
}
