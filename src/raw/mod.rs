//! The untyped core under [`Tensor`](crate::tensor::Tensor). Each op and its gradient is written
//! once, here, and is compiled once whatever the shapes, dtypes and devices that use it.

mod backward;
mod conv;
mod dense;
mod dims;
mod elementwise;
mod fused;
mod graph;
mod index;
mod layout;
mod normalize;
mod recurrent;
mod reduce;

pub(crate) use conv::check_window;
pub(crate) use dims::Dims;
pub(crate) use elementwise::check_probability;
pub(crate) use normalize::Centred;

use crate::backend::{Buffer, Kernel, Kind, Place};
use crate::error::{Error, Result};
use crate::pooled::Shared;
use crate::shapes::Scalar;
pub(crate) use graph::LeafId;
use graph::{Op, Operand, Origin, Value};

/// A row-major, contiguous tensor. Cloning it shares the value.
#[derive(Clone)]
pub(crate) struct Raw {
    value: Shared<Value>,
    dims: Dims,
    /// Whether gradients flow back into this handle. A value with an origin is always tracked.
    tracked: bool,
}

/// A tensor that an op may have no need to own. Threads that share a model's parameters would
/// otherwise contend for their counts of owners in every layer.
#[derive(Clone, Copy)]
pub(crate) struct Lent<'a> {
    pub raw: &'a Raw,
    /// Whether its own gradient is wanted, though the handle is not tracked.
    pub traced: bool,
}

impl From<Raw> for Operand {
    #[inline]
    fn from(Raw { value, tracked, .. }: Raw) -> Self {
        Self { value, tracked }
    }
}

impl Lent<'_> {
    #[inline]
    pub fn owned(self) -> Raw {
        if self.traced { self.raw.traced() } else { self.raw.clone() }
    }

    #[inline]
    fn is_tracked(self) -> bool {
        self.traced || self.raw.tracked
    }
}

impl Raw {
    #[inline]
    pub fn lent(&self) -> Lent<'_> {
        Lent { raw: self, traced: false }
    }

    #[inline(always)]
    pub fn new(buffer: Buffer, dims: Dims) -> Self {
        debug_assert_eq!(buffer.len(), dims.elements());
        Self { value: Shared::new(Value::new(buffer, None)), dims, tracked: false }
    }

    pub fn filled(place: Place, kind: Kind, dims: Dims, value: f64) -> Result<Self> {
        Ok(Self::new(Buffer::computed(place, kind, dims.elements(), Kernel::Fill { value })?, dims))
    }

    pub fn uploaded<H: Scalar>(place: Place, kind: Kind, dims: Dims, values: &[H]) -> Result<Self> {
        if values.len() != dims.elements() {
            return Err(Error::shapes("tensor_from_slice", &[values.len()], &dims));
        }
        Ok(Self::new(Buffer::uploaded(place, kind, values)?, dims))
    }

    /// The result of `op`. It remembers its operands only if a gradient must reach one of them.
    #[inline(always)]
    fn derived<const N: usize>(buffer: Buffer, dims: Dims, op: Op, operands: [Self; N]) -> Self {
        let tracked = operands.iter().any(|operand| operand.tracked);
        let origin = tracked.then(|| Origin::new(op, operands.map(Operand::from)));
        Self { value: Shared::new(Value::new(buffer, origin)), dims, tracked }
    }

    #[inline]
    pub fn buffer(&self) -> &Buffer {
        &self.value.buffer
    }

    /// The buffer of an untracked tensor, to be written in place. If clones or a graph share it,
    /// they keep the old contents. The tensor's identity for autodiff stays the same.
    pub fn buffer_mut(&mut self) -> Result<&mut Buffer> {
        if !Shared::is_unique(&self.value) || self.value.is_view() {
            self.value = Shared::new(self.value.successor()?);
        }
        Ok(&mut Shared::get_mut(&mut self.value).expect("the value was just unshared").buffer)
    }

    #[inline]
    pub fn dims(&self) -> Dims {
        self.dims
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        self.buffer().kind()
    }

    #[inline]
    pub fn place(&self) -> Place {
        self.buffer().place()
    }

    /// Free, even in a graph: gradients are flat buffers, so a reshape leaves them as they are.
    #[inline]
    pub fn reshape(self, dims: Dims) -> Result<Self> {
        if dims.elements() != self.dims.elements() {
            return Err(Error::shapes("reshape", &self.dims, &dims));
        }
        Ok(Self { dims, ..self })
    }

    /// A handle to this leaf whose gradient is wanted.
    #[inline]
    pub fn traced(&self) -> Self {
        self.value.identify();
        Self { tracked: true, ..self.clone() }
    }

    /// The key of this leaf's gradient.
    #[inline]
    pub fn leaf_id(&self) -> LeafId {
        self.value.identify()
    }

    /// The same numbers, cut loose from the graph so that keeping them keeps nothing else alive.
    pub fn detached(&self) -> Result<Self> {
        if self.tracked { self.duplicate() } else { Ok(self.clone()) }
    }

    /// The same numbers, with storage and an identity of their own.
    pub fn duplicate(&self) -> Result<Self> {
        Ok(Self::new(self.buffer().duplicate()?, self.dims))
    }

    /// The same numbers and the same identity, with storage of their own.
    pub fn replica(&self) -> Result<Self> {
        self.value.identify();
        Ok(Self { value: Shared::new(self.value.successor()?), ..*self })
    }

    /// The same numbers in another place, as a constant with an identity of its own.
    pub fn moved(&self, place: Place) -> Result<Self> {
        Ok(Self::new(self.buffer().moved(place)?, self.dims))
    }

    #[inline]
    pub fn check_place(&self, op: &'static str, other: &Self) -> Result<()> {
        if self.place().mixes_with(other.place()) {
            Ok(())
        } else {
            Err(Error::DeviceMismatch { op })
        }
    }

    /// Both the kind and the place must agree.
    #[inline]
    fn check_kind(&self, op: &'static str, other: &Self) -> Result<()> {
        self.check_place(op, other)?;
        if self.kind() == other.kind() { Ok(()) } else { Err(Error::DtypeMismatch { op }) }
    }
}

pub(crate) use backward::{BatchStatistic, LeafGradients};
