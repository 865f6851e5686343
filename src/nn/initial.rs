//! How a parameter starts, which it remembers so that it can start again.

use crate::backend::{Kind, Place, Unary};
use crate::error::Result;
use crate::raw::{Dims, Raw};
use crate::tensor::{Cpu, Distribution};

#[derive(Clone)]
pub(super) enum Initial {
    Constant(f64),
    /// Uniform within this bound of zero, from this source of random numbers.
    Uniform(f64, Cpu),
    /// Normal with this standard deviation.
    Normal(f64, Cpu),
    Given(Raw),
}

impl Initial {
    /// PyTorch's usual rule: uniform within `±1 / √fan_in`.
    pub fn by_fan_in(fan_in: usize, source: &Cpu) -> Self {
        Self::Uniform(1.0 / libm::sqrt(fan_in.max(1) as f64), source.clone())
    }

    /// Glorot and Bengio's rule for a matrix.
    pub fn xavier(outputs: usize, inputs: usize, source: &Cpu) -> Self {
        Self::Uniform(libm::sqrt(6.0 / (outputs as f64 + inputs as f64)), source.clone())
    }

    /// A value with storage of its own, in PyTorch's layout.
    pub fn draw(&self, place: Place, kind: Kind, dims: Dims) -> Result<Raw> {
        match self {
            Self::Constant(value) => Raw::filled(place, kind, dims, *value),
            Self::Uniform(bound, source) => {
                let centred = Distribution::Uniform
                    .sample(source, place, kind, dims)?
                    .unary(Unary::Add(-0.5))?;
                centred.unary(Unary::Mul(2.0 * bound))
            }
            Self::Normal(deviation, source) => Distribution::Normal
                .sample(source, place, kind, dims)?
                .unary(Unary::Mul(*deviation)),
            Self::Given(value) => value.moved(place)?.cast(kind),
        }
    }

    /// The same rule, drawing from another source.
    pub fn with_source(&self, source: &Cpu) -> Self {
        match *self {
            Self::Uniform(bound, _) => Self::Uniform(bound, source.clone()),
            Self::Normal(deviation, _) => Self::Normal(deviation, source.clone()),
            _ => self.clone(),
        }
    }
}
