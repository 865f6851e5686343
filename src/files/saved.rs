//! One tensor as a file holds it, whatever the format.

use alloc::{borrow::Cow, format, vec::Vec};

use super::Problem;
use crate::backend::{Kind, Place};
use crate::error::Result;
use crate::raw::Raw;

#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(not(feature = "numpy"), allow(dead_code))]
pub(super) enum Class {
    /// IEEE 754, of 2, 4 or 8 bytes.
    Float,
    /// The upper half of an f32.
    BrainFloat,
    Signed,
    Unsigned,
    Bool,
    /// Named by the file, but not read by us.
    Unsupported,
}

pub(super) struct Saved<'a> {
    pub dims: Vec<usize>,
    pub class: Class,
    /// The bytes of one element: 1, 2, 4 or 8.
    pub width: usize,
    pub big_endian: bool,
    /// Whether the first axis varies fastest.
    pub column_major: bool,
    pub data: Cow<'a, [u8]>,
}

impl<'a> Saved<'a> {
    pub fn new(dims: Vec<usize>, class: Class, width: usize, data: Cow<'a, [u8]>) -> Self {
        Self { dims, class, width, big_endian: false, column_major: false, data }
    }

    pub fn of(raw: &Raw) -> Result<Self> {
        let (buffer, kind) = (raw.buffer(), raw.kind());
        let data = match kind {
            Kind::F32 => buffer.download()?.into_iter().flat_map(f32::to_le_bytes).collect(),
            Kind::F64 => buffer.download()?.into_iter().flat_map(f64::to_le_bytes).collect(),
            Kind::U32 => buffer.download()?.into_iter().flat_map(u32::to_le_bytes).collect(),
            Kind::U8 => buffer.download()?,
        };
        let class = if kind.is_float() { Class::Float } else { Class::Unsigned };
        Ok(Self::new(raw.dims().to_vec(), class, kind.bytes(), Cow::Owned(data)))
    }

    pub fn check_dims(&self, needed: &[usize]) -> Result<(), Problem> {
        if self.dims == needed {
            return Ok(());
        }
        Err(format!("has the shape {:?}, but {needed:?} is needed", self.dims))
    }

    /// Whole numbers are refused, since quantised weights mean nothing without their scales.
    pub fn checked_for_parameter(self, dims: &[usize], kind: Kind) -> Result<Self, Problem> {
        self.check_dims(dims)?;
        if !matches!(self.class, Class::Float | Class::BrainFloat) {
            return Err("does not hold floats of 16, 32 or 64 bits".into());
        }
        self.check_values(kind, false).map(|()| self)
    }

    /// The data must be complete, and lose no more than a float's rounding as `kind`.
    pub fn check_values(&self, kind: Kind, is_mask: bool) -> Result<(), Problem> {
        if self.class == Class::Unsupported {
            return Err("holds neither floats, whole numbers nor booleans".into());
        }
        let (found, needed) =
            (self.data.len(), self.dims.iter().fold(self.width, |n, &dim| n.saturating_mul(dim)));
        if found != needed {
            let fault = if found < needed { "is cut short" } else { "is too long" };
            return Err(format!("{fault}: it has {found} bytes, and should have {needed}"));
        }
        let fits = |x: f64| match kind {
            _ if is_mask => x == 0.0 || x == 1.0,
            Kind::F64 => true,
            Kind::F32 => (x as f32).is_finite() || !x.is_finite(),
            Kind::U8 => f64::from(x as u8) == x,
            Kind::U32 => f64::from(x as u32) == x,
        };
        match self.values().find(|&x| !fits(x)) {
            Some(x) => Err(format!("holds {x:?}, which the element type cannot")),
            None => Ok(()),
        }
    }

    /// It has passed the checks, and has at most four dims.
    pub fn to_raw(&self, place: Place, kind: Kind) -> Result<Raw> {
        let (values, rank): (Vec<_>, _) = (self.values().collect(), self.dims.len());
        let order: Vec<_> =
            (0..rank).map(|axis| if self.column_major { rank - 1 - axis } else { axis }).collect();
        Raw::uploaded(place, kind, order.iter().map(|&axis| self.dims[axis]).collect(), &values)?
            .permute(&order)
    }

    fn values(&self) -> impl Iterator<Item = f64> {
        self.data.chunks_exact(self.width).map(|bytes| {
            let push = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
            let bits = if self.big_endian {
                bytes.iter().fold(0, push)
            } else {
                bytes.iter().rfold(0, push)
            };
            let unused = 64 - 8 * self.width;
            match (self.class, self.width) {
                (Class::Float, 2) => half_float(bits),
                (Class::Float, 4) => f32::from_bits(bits as u32).into(),
                (Class::Float, _) => f64::from_bits(bits),
                (Class::BrainFloat, _) => f32::from_bits((bits as u32) << 16).into(),
                (Class::Signed, _) => ((bits << unused) as i64 >> unused) as f64,
                _ => bits as f64,
            }
        })
    }
}

fn half_float(bits: u64) -> f64 {
    let (exponent, fraction) = ((bits >> 10 & 31) as i32, (bits & 1023) as f64);
    let magnitude = match exponent {
        0 => libm::scalbn(fraction, -24),
        31 if fraction == 0.0 => f64::INFINITY,
        31 => f64::NAN,
        _ => libm::scalbn(1024.0 + fraction, exponent - 25),
    };
    if bits >> 15 == 0 { magnitude } else { -magnitude }
}
