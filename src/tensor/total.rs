//! Sums that are wanted on the host, but not at once.

use alloc::{sync::Arc, vec::Vec};
use core::{fmt, iter::Sum, ops};

use super::Tensor;
use crate::backend::{Buffer, Kernel, Unary};
use crate::error::{Result, or_panic};

/// A number in f64 that may still be on a GPU, such as a loss that is to be logged.
///
/// Reading a tensor makes the host wait for the GPU. Totals can instead be scaled and added up over
/// many updates, and read together. On the CPU a total is just its number.
///
/// ```
/// # use thorndike_engine::prelude::*;
/// let errors = Cpu::default().tensor([1.0f32, 2.0]);
/// let mut seen = Total::default();
/// seen.try_accumulate(errors.total() / 2.0)?;
/// assert_eq!(seen.read()?, 1.5);
/// # Ok::<(), thorndike_engine::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Total {
    known: f64,
    parts: Vec<Part>,
}

/// One f64 on a GPU, times a weight.
#[derive(Clone)]
struct Part {
    sum: Arc<Buffer>,
    weight: f64,
}

impl<S, E, D, T> Tensor<S, E, D, T> {
    /// The sum of all elements, added in f64. No gradient flows through it.
    #[track_caller]
    pub fn total(&self) -> Total {
        or_panic(self.try_total())
    }

    /// Fallible [`Self::total`].
    pub fn try_total(&self) -> Result<Total> {
        Total::of(self.raw.buffer())
    }
}

impl Total {
    /// The square root of a buffer's one number.
    pub(crate) fn root_of(square: &Buffer) -> Result<Self> {
        Self::of(&square.sibling(Kernel::Unary { op: Unary::Sqrt, x: square })?)
    }

    fn of(buffer: &Buffer) -> Result<Self> {
        let (known, elsewhere) = buffer.total()?;
        let part = elsewhere.map(|sum| Part { sum: Arc::new(sum), weight: 1.0 });
        Ok(Self { known, parts: part.into_iter().collect() })
    }

    /// The number, if no GPU has to be asked for it.
    pub fn known(&self) -> Option<f64> {
        self.parts.is_empty().then_some(self.known)
    }

    /// The number. It waits for the GPU if it must.
    pub fn read(&self) -> Result<f64> {
        self.known().map_or_else(|| Ok(Self::read_all(&[self])?[0]), Ok)
    }

    /// The numbers of several totals, for the price of one wait.
    pub fn read_all(totals: &[&Self]) -> Result<Vec<f64>> {
        let sums: Vec<_> =
            totals.iter().flat_map(|total| &total.parts).map(|part| &*part.sum).collect();
        let mut sums = Buffer::download_all(&sums)?.into_iter();
        let read = |total: &&Self| {
            total
                .parts
                .iter()
                .zip(&mut sums)
                .fold(total.known, |all, (part, sum)| all + part.weight * sum)
        };
        Ok(totals.iter().map(read).collect())
    }

    /// Adds `other`. Unlike `+` it does so on the GPU, so that a running total does not grow.
    pub fn try_accumulate(&mut self, other: Self) -> Result<()> {
        self.known += other.known;
        for part in other.parts {
            let is_alike = |own: &&mut Part| {
                own.weight == part.weight && own.sum.place().mixes_with(part.sum.place())
            };
            let Some(own) = self.parts.iter_mut().find(is_alike) else {
                self.parts.push(part);
                continue;
            };
            if Arc::strong_count(&own.sum) > 1 {
                own.sum = Arc::new(own.sum.duplicate()?);
            }
            Arc::get_mut(&mut own.sum)
                .expect("the sum was just unshared")
                .run(Kernel::Accumulate { x: &part.sum })?;
        }
        Ok(())
    }

    /// A buffer that is finite just if this total is, where there is one.
    pub(crate) fn sole_buffer(&self) -> Option<&Buffer> {
        match &self.parts[..] {
            [part] if self.known.is_finite() && part.weight.is_finite() => Some(&part.sum),
            _ => None,
        }
    }

    fn scaled(mut self, scale: impl Fn(f64) -> f64) -> Self {
        self.known = scale(self.known);
        self.parts.iter_mut().for_each(|part| part.weight = scale(part.weight));
        self
    }
}

impl From<f64> for Total {
    fn from(known: f64) -> Self {
        Self { known, parts: Vec::new() }
    }
}

impl<Other: Into<Self>> ops::Add<Other> for Total {
    type Output = Self;

    fn add(mut self, other: Other) -> Self {
        let other = other.into();
        self.known += other.known;
        self.parts.extend(other.parts);
        self
    }
}

impl<Other: Into<Self>> ops::Sub<Other> for Total {
    type Output = Self;

    fn sub(self, other: Other) -> Self {
        self + -other.into()
    }
}

impl ops::Neg for Total {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1.0
    }
}

impl ops::Mul<f64> for Total {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        self.scaled(|x| x * factor)
    }
}

impl ops::Div<f64> for Total {
    type Output = Self;

    fn div(self, divisor: f64) -> Self {
        self.scaled(|x| x / divisor)
    }
}

impl Sum for Total {
    fn sum<I: Iterator<Item = Self>>(totals: I) -> Self {
        totals.fold(Self::default(), |all, total| all + total)
    }
}

impl<'a> Sum<&'a Total> for Total {
    fn sum<I: Iterator<Item = &'a Self>>(totals: I) -> Self {
        totals.cloned().sum()
    }
}

impl fmt::Debug for Total {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.known() {
            Some(number) => write!(f, "Total({number})"),
            None => f.write_str("Total(on a GPU)"),
        }
    }
}
