//! Ops that pick elements, or join tensors.

use alloc::vec::Vec;
use core::ops::Range;

use super::{Dims, Op, Raw, Value};
use crate::backend::{Buffer, Kernel, Kind, Section};
use crate::error::{Error, Result};
use crate::pooled::Shared;

impl Raw {
    /// Removes the axis after those of `index`, taking from it the entry that `index` names.
    pub fn select(self, index: Self) -> Result<Self> {
        let axis = index.dims.len();
        let dims = self.dims.without(axis);
        self.pick("select", axis, index, dims)
    }

    /// Replaces the axis that is `index`'s last by the entries that `index` lists.
    pub fn gather(self, op: &'static str, index: Self) -> Result<Self> {
        let axis = index.dims.len() - 1;
        let dims = self.dims.with(axis, index.dims[axis]);
        self.pick(op, axis, index, dims)
    }

    fn pick(self, op: &'static str, axis: usize, index: Self, dims: Dims) -> Result<Self> {
        if index.dims[..axis] != self.dims[..axis] {
            return Err(Error::shapes(op, &self.dims, &index.dims));
        }
        self.check_place(op, &index)?;
        let (x, span) = (self.buffer(), self.dims.span(axis));
        let y =
            x.resized(dims.elements(), Kernel::Gather { op, x, index: index.buffer(), span })?;
        Ok(Self::derived(y, dims, Op::Gather(span), [self, index]))
    }

    /// The position of the first largest entry along the last axis.
    pub fn arg_max(&self) -> Result<Self> {
        let (rows, len) = self.dims.rows_and_columns();
        if len == 0 {
            return Err(Error::EmptyAxis { op: "argmax" });
        }
        let y = Buffer::computed(
            self.place(),
            Kind::U32,
            rows,
            Kernel::ArgMax { x: self.buffer(), len },
        )?;
        Ok(Self::new(y, self.dims.without(self.dims.len() - 1)))
    }

    /// A range of one axis.
    pub fn narrow(&self, op: &'static str, axis: usize, range: Range<usize>) -> Result<Self> {
        let len = self.dims[axis];
        if range.end > len {
            return Err(Error::IndexOutOfRange { op, index: range.end - 1, len });
        }
        if range.len() == len {
            return Ok(self.clone());
        }
        let dims = self.dims.with(axis, range.len());
        let section @ Section { start, len, stride } = Section::of(self.dims.span(axis), range);
        let is_one_run = !self.tracked && stride == self.buffer().len();
        if is_one_run && let Some(view) = Value::view(&self.value, start..start + len) {
            return Ok(Self { value: Shared::new(view), dims, tracked: false });
        }
        let y = self
            .buffer()
            .resized(dims.elements(), Kernel::Extract { x: self.buffer(), section })?;
        Ok(if self.tracked {
            Self::derived(y, dims, Op::Narrow(section), [self.clone()])
        } else {
            Self::new(y, dims)
        })
    }

    /// `other` after this tensor, along one axis.
    pub fn concat(self, axis: usize, other: Self) -> Result<Self> {
        if self.dims.without(axis) != other.dims.without(axis) {
            return Err(Error::shapes("concat", &self.dims, &other.dims));
        }
        self.check_kind("concat", &other)?;
        let (seam, end) = (self.dims[axis], self.dims[axis] + other.dims[axis]);
        let dims = self.dims.with(axis, end);
        let sections = [0..seam, seam..end].map(|range| Section::of(dims.span(axis), range));
        let mut y = self.buffer().resized(dims.elements(), Kernel::Fill { value: 0.0 })?;
        for (part, section) in [&self, &other].into_iter().zip(sections) {
            y.run(Kernel::AccumulateSection { x: part.buffer(), section })?;
        }
        Ok(Self::derived(y, dims, Op::Concat(sections), [self, other]))
    }

    /// All of `parts` along one axis. Joining halves copies each only log N times.
    pub fn concat_all(parts: &[Self], axis: usize) -> Result<Self> {
        match parts.split_at(parts.len() / 2) {
            (_, []) => Err(Error::argument("concat", "there is no tensor to join")),
            ([], [only]) => Ok(only.clone()),
            (first, second) => {
                Self::concat_all(first, axis)?.concat(axis, Self::concat_all(second, axis)?)
            }
        }
    }

    /// Tensors of equal dims, along a new `axis`.
    pub fn stack(parts: &[Self], axis: usize) -> Result<Self> {
        let Some(Self { dims, .. }) = parts.first() else {
            return Err(Error::argument("stack", "there is no tensor to stack"));
        };
        if let Some(other) = parts.iter().find(|part| part.dims != *dims) {
            return Err(Error::shapes("stack", dims, &other.dims));
        }
        let (before, after) = dims.split_at(axis);
        let dims: Dims = before.iter().chain(&[1]).chain(after).copied().collect();
        let parts: Result<Vec<_>> = parts.iter().map(|part| part.clone().reshape(dims)).collect();
        Self::concat_all(&parts?, axis)
    }
}
