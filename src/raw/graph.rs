//! The record of how a value was computed. It is plain data: no closures and no hash maps.

use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::dense::Dense;
use crate::backend::{Binary, Buffer, Conv, Patches, Pooling, Section, Span, Swap, Unary};
use crate::error::Result;
use crate::pooled::{List, Shared};

/// Names a traced tensor or a parameter, for as long as the process lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LeafId(u64);

/// The fields stay in this order, so that the buffer is as far as can be from the count of owners
/// before them, which other threads may be writing.
#[repr(C)]
pub(super) struct Value {
    pub origin: Option<Origin>,
    pub buffer: Buffer,
    /// Zero until it is asked for, which keeps the shared counter off the path of every op.
    id: AtomicU64,
    /// The value whose buffer this one's is a part of. While it is shared, nothing writes to it.
    viewed: Option<Shared<Value>>,
}

impl Value {
    #[inline(always)]
    pub fn new(buffer: Buffer, origin: Option<Origin>) -> Self {
        Self { buffer, origin, id: AtomicU64::new(0), viewed: None }
    }

    /// A range of a leaf's elements without a copy, where its place allows that.
    pub fn view(leaf: &Shared<Self>, range: Range<usize>) -> Option<Self> {
        // SAFETY: the view holds a handle to the memory's owner. A buffer is written or replaced
        // only through its value's only handle, and never if it is a view.
        let buffer = unsafe { leaf.buffer.view(range) }?;
        let viewed = Some(leaf.viewed.as_ref().unwrap_or(leaf).clone());
        Some(Self { buffer, origin: None, id: AtomicU64::new(0), viewed })
    }

    #[inline]
    pub fn is_view(&self) -> bool {
        self.viewed.is_some()
    }

    /// A copy of a leaf that takes over its identity.
    pub fn successor(&self) -> Result<Self> {
        let id = AtomicU64::new(self.id.load(Relaxed));
        Ok(Self { buffer: self.buffer.duplicate()?, origin: None, id, viewed: None })
    }

    #[inline]
    pub fn identify(&self) -> LeafId {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        if self.id.load(Relaxed) == 0 {
            // If another thread gets there first, its number stands.
            let _ = self.id.compare_exchange(0, NEXT.fetch_add(1, Relaxed), Relaxed, Relaxed);
        }
        LeafId(self.id.load(Relaxed))
    }

    /// The longest chain of ops back to a leaf. A value is deeper than all of its operands.
    #[inline]
    pub fn depth(&self) -> usize {
        self.origin.as_ref().map_or(0, |origin| origin.depth)
    }
}

pub(super) struct Operand {
    pub value: Shared<Value>,
    pub tracked: bool,
}

/// An op, with the sizes that its gradient needs.
pub(super) enum Op {
    Unary(Unary),
    Binary(Binary),
    Cast,
    /// A run of layers. Operands: `x`, and the first one's weight and perhaps its bias.
    Dense(List<Dense>),
    /// The derivative of the result for each operand, which its kernel gave.
    Slopes(List<Buffer>),
    /// Operands: the images, the weight and perhaps a bias.
    Conv(Conv),
    /// Operands: `x`, the scale and the shift.
    Affine(Span),
    /// Operands: `x`, and the scale of each row.
    Normalize,
    Transpose(Swap),
    Sum(Span),
    Max(Span),
    Broadcast(Span),
    /// Operands: `x` and the indices.
    Gather(Span),
    Narrow(Section),
    /// Each operand's place in the result.
    Concat([Section; 2]),
    Pool(Pooling, Patches),
    /// Operands: the input's terms of the gates, the first state, and perhaps a mask.
    Unrolled(Shared<super::recurrent::Unrolled>),
    /// Passes `x` on. Operands: `x`, a running statistic, and a batch's value of it, which is to be
    /// blended in with this weight.
    Statistic(f64),
}

pub(super) struct Origin {
    pub op: Op,
    pub operands: [Option<Operand>; 3],
    depth: usize,
}

impl Origin {
    #[inline(always)]
    pub fn new<const N: usize>(op: Op, operands: [Operand; N]) -> Self {
        let depth = 1 + operands.iter().map(|operand| operand.value.depth()).max().unwrap_or(0);
        let mut operands = operands.into_iter();
        Self { op, operands: core::array::from_fn(|_| operands.next()), depth }
    }

    pub fn operand(&self, index: usize) -> &Buffer {
        &self.operands[index].as_ref().expect("the op has this operand").value.buffer
    }
}

impl Drop for Origin {
    /// Unlinks a long chain in a loop, where the default drop would overflow the stack.
    fn drop(&mut self) {
        const SAFE_DEPTH: usize = 64;
        if self.depth <= SAFE_DEPTH {
            return;
        }
        let mut orphans: List<_> = self.operands.iter_mut().filter_map(Option::take).collect();
        while let Some(operand) = orphans.pop() {
            if let Some(mut origin) =
                Shared::into_inner(operand.value).and_then(|value| value.origin)
            {
                orphans.extend(origin.operands.iter_mut().filter_map(Option::take));
            }
        }
    }
}
