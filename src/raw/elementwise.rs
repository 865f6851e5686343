//! Ops that keep the shape.

use super::{Op, Raw};
use crate::backend::{Binary, Buffer, Kernel, Kind, Unary};
use crate::error::{Error, Result};

impl Raw {
    pub fn unary(self, op: Unary) -> Result<Self> {
        let y = self.buffer().sibling(Kernel::Unary { op, x: self.buffer() })?;
        Ok(Self::derived(y, self.dims, Op::Unary(op), [self]))
    }

    /// Nothing broadcasts: the dims must be equal. `name` is the op's name in errors.
    pub fn binary(self, name: &'static str, op: Binary, other: Self) -> Result<Self> {
        if self.dims != other.dims {
            return Err(Error::shapes(name, &self.dims, &other.dims));
        }
        self.check_kind(name, &other)?;
        let y =
            self.buffer().sibling(Kernel::Binary { op, a: self.buffer(), b: other.buffer() })?;
        Ok(Self::derived(y, self.dims, Op::Binary(op), [self, other]))
    }

    /// No gradient flows through whole numbers.
    pub fn cast(self, kind: Kind) -> Result<Self> {
        if kind == self.kind() {
            return Ok(self);
        }
        let x = self.buffer();
        let y = Buffer::computed(x.place(), kind, x.len(), Kernel::Cast { x })?;
        Ok(if kind.is_float() {
            Self::derived(y, self.dims, Op::Cast, [self])
        } else {
            Self::new(y, self.dims)
        })
    }

    /// A mask, from an op that gives 0 or 1, on operands of any kind.
    pub fn compare(&self, name: &'static str, op: Binary, other: &Self) -> Result<Self> {
        let exact_float = |x: &Self| match x.kind() {
            Kind::U8 => x.clone().cast(Kind::F32),
            Kind::U32 => x.clone().cast(Kind::F64),
            Kind::F32 | Kind::F64 => Ok(x.clone()),
        };
        exact_float(self)?.binary(name, op, exact_float(other)?)?.cast(Kind::U8)
    }

    /// A constant of this tensor's place, kind and dims.
    pub fn filled_like(&self, value: f64) -> Result<Self> {
        Self::filled(self.place(), self.kind(), self.dims, value)
    }

    /// `yes` where this mask is set, and `no` elsewhere.
    pub fn choose(&self, yes: Self, no: Self) -> Result<Self> {
        let set = self.clone().cast(yes.kind())?;
        let clear = set.clone().unary(Unary::Add(-1.0))?;
        let no = no.binary("choose", Binary::Keep, clear)?;
        yes.binary("choose", Binary::Keep, set)?.binary("choose", Binary::Add, no)
    }

    /// Zeroes each element with probability `p`, and scales the rest to keep the mean.
    pub fn dropout(self, p: f64, seed: u64) -> Result<Self> {
        check_probability(p)?;
        let seed = &Buffer::uploaded(self.place(), Kind::U32, &[seed as u32, (seed >> 32) as u32])?;
        let mask = Self::new(
            self.buffer().sibling(Kernel::DropoutMask { seed, keep: 1.0 - p })?,
            self.dims,
        );
        self.binary("dropout", Binary::Mul, mask)
    }
}

pub(crate) fn check_probability(p: f64) -> Result<()> {
    if (0.0..=1.0).contains(&p) {
        return Ok(());
    }
    Err(Error::argument(
        "dropout",
        alloc::format!("the probability is {p}, but must be from 0 to 1"),
    ))
}
