//! Rates that change over a run.

use std::fmt;
use std::ops::{Bound, RangeInclusive};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use thorndike_envs::SettingError;

use crate::identifier::Identifier;

/// How far a run has come, in env steps.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The steps taken, summed over envs.
    pub steps: u64,
    /// The steps that the run is to take.
    pub total: u64,
}

impl Progress {
    /// `steps` of `total`.
    pub fn new(steps: u64, total: u64) -> Self {
        Self { steps, total }
    }
}

/// A rate. In a file it is a number, or `Linear(start: 1.0, end: 0.05, fraction: 0.5)`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Schedule {
    /// Never changes.
    Constant(f64),
    /// Changes at an even pace, and then stays.
    Linear(Ramp),
}

/// The course of a [`Schedule::Linear`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ramp {
    /// The value at step 0.
    pub start: f64,
    /// The value once the change is over.
    pub end: f64,
    /// The part of the run that the change takes; all of it by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fraction: Option<f64>,
    /// The env steps that the change takes, in place of `fraction`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steps: Option<u64>,
}

impl Schedule {
    /// From `start` to `end` over the first `fraction` of the run.
    pub fn linear(start: f64, end: f64, fraction: f64) -> Self {
        Self::Linear(Ramp { start, end, fraction: Some(fraction), steps: None })
    }

    /// The value at this point of the run.
    pub fn at(&self, progress: Progress) -> f64 {
        match *self {
            Self::Constant(value) => value,
            Self::Linear(Ramp { start, end, fraction, steps }) => {
                let length =
                    steps.map_or(fraction.unwrap_or(1.0) * progress.total as f64, |n| n as f64);
                let done = progress.steps as f64 / length;
                if done < 1.0 { start + (end - start) * done } else { end }
            }
        }
    }

    /// Refuses a schedule that is malformed or leaves `allowed`. `path` is its field's name.
    pub fn check(&self, path: &str, allowed: RangeInclusive<f64>) -> Result<(), SettingError> {
        match *self {
            Self::Constant(value) => SettingError::check_range(path, value, allowed),
            Self::Linear(ramp) => ramp.check(allowed).map_err(|error| error.within(path)),
        }
    }
}

impl Ramp {
    fn check(self, allowed: RangeInclusive<f64>) -> Result<(), SettingError> {
        SettingError::check_range("start", self.start, allowed.clone())?;
        SettingError::check_range("end", self.end, allowed)?;
        match (self.fraction, self.steps) {
            (Some(_), Some(_)) => Err(SettingError::new(
                "steps",
                "give `fraction` or `steps`, not both; `fraction` may be set to `None`",
            )),
            (Some(part), None) => SettingError::check_range(
                "fraction",
                part,
                (Bound::Excluded(0.0), Bound::Included(1.0)),
            ),
            (None, Some(steps)) => SettingError::check_range("steps", steps, 1..),
            (None, None) => Ok(()),
        }
    }
}

impl From<f64> for Schedule {
    fn from(value: f64) -> Self {
        Self::Constant(value)
    }
}

impl Serialize for Schedule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Constant(value) => serializer.serialize_f64(value),
            Self::Linear(ramp) => {
                let fraction = ramp.fraction.or(ramp.steps.is_none().then_some(1.0));
                serializer.serialize_newtype_variant(
                    "Schedule",
                    0,
                    "Linear",
                    &Ramp { fraction, ..ramp },
                )
            }
        }
    }
}

impl<'de> Deserialize<'de> for Schedule {
    /// Formats differ in what they make of `Linear(..)` where a number could stand as well: an
    /// enum in an experiment file, a map of one entry in JSON, and its contents alone in RON.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NumberOrRamp;

        impl NumberOrRamp {
            fn check_name<E: de::Error>(&self, name: &str) -> Result<(), E> {
                if name.eq_ignore_ascii_case("Linear") {
                    return Ok(());
                }
                Err(E::invalid_value(de::Unexpected::Other(&format!("`{name}`")), self))
            }
        }

        impl<'de> de::Visitor<'de> for NumberOrRamp {
            type Value = Schedule;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a number or `Linear(start: .., end: ..)`")
            }

            fn visit_f64<E>(self, value: f64) -> Result<Schedule, E> {
                Ok(Schedule::Constant(value))
            }

            fn visit_u64<E>(self, value: u64) -> Result<Schedule, E> {
                Ok(Schedule::Constant(value as f64))
            }

            fn visit_i64<E>(self, value: i64) -> Result<Schedule, E> {
                Ok(Schedule::Constant(value as f64))
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Schedule, A::Error> {
                match (items.next_element()?, items.next_element::<de::IgnoredAny>()?) {
                    (Some(ramp), None) => Ok(Schedule::Linear(ramp)),
                    _ => Err(de::Error::invalid_type(de::Unexpected::Seq, &self)),
                }
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Schedule, A::Error> {
                let (mut start, mut end, mut fraction, mut steps) = (None, None, None, None);
                while let Some(Identifier(key)) = map.next_key()? {
                    match &*key {
                        "start" => start = Some(map.next_value()?),
                        "end" => end = Some(map.next_value()?),
                        "fraction" => fraction = map.next_value()?,
                        "steps" => steps = map.next_value()?,
                        _ => {
                            self.check_name(&key)?;
                            let ramp: Ramp = map.next_value()?;
                            (start, end) = (Some(ramp.start), Some(ramp.end));
                            (fraction, steps) = (ramp.fraction, ramp.steps);
                        }
                    }
                }
                let start = start.ok_or_else(|| de::Error::missing_field("start"))?;
                let end = end.ok_or_else(|| de::Error::missing_field("end"))?;
                Ok(Schedule::Linear(Ramp { start, end, fraction, steps }))
            }

            fn visit_enum<A: de::EnumAccess<'de>>(self, access: A) -> Result<Schedule, A::Error> {
                let (Identifier(name), variant) = access.variant()?;
                self.check_name(&name)?;
                de::VariantAccess::newtype_variant(variant).map(Schedule::Linear)
            }
        }

        deserializer.deserialize_any(NumberOrRamp)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ramp_counts_env_steps_and_then_stays() {
        let at = |schedule: &Schedule, steps| schedule.at(Progress { steps, total: 4000 });
        let absolute =
            Schedule::Linear(Ramp { start: 1.0, end: 0.05, fraction: None, steps: Some(2000) });
        for schedule in [absolute, Schedule::linear(1.0, 0.05, 0.5)] {
            assert_eq!(
                [0, 1000, 2000, 9000].map(|steps| at(&schedule, steps)),
                [1.0, 0.525, 0.05, 0.05]
            );
        }
    }
}
