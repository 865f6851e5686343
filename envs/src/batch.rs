//! Many values of one space, stored flat and in their own element types.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};

use crate::{EnvError, Layout, State, StateError};

/// Rows of observations or actions.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    layout: Arc<Layout>,
    rows: usize,
    floats: Vec<f32>,
    bytes: Vec<u8>,
    indices: Vec<u32>,
}

/// What spaces are made of: `f32` for boxes, `u8` for images and masks, `u32` for discrete values.
pub trait Entry: Copy + 'static + private::Column {}

mod private {
    use super::Batch;

    pub trait Column: Sized {
        const COLUMN: usize;
        fn column(batch: &Batch) -> &[Self];
        fn column_mut(batch: &mut Batch) -> &mut [Self];
    }
}

pub(crate) use private::Column;

macro_rules! entry {
    ($type:ty, $column:literal, $field:ident) => {
        impl Entry for $type {}

        impl Column for $type {
            const COLUMN: usize = $column;

            #[inline]
            fn column(batch: &Batch) -> &[Self] {
                &batch.$field
            }

            #[inline]
            fn column_mut(batch: &mut Batch) -> &mut [Self] {
                &mut batch.$field
            }
        }
    };
}

entry!(f32, 0, floats);
entry!(u8, 1, bytes);
entry!(u32, 2, indices);

impl Batch {
    /// `rows` values, all zero. The system commits their memory only as it is written.
    pub fn zeros(layout: &Arc<Layout>, rows: usize) -> Self {
        Self {
            floats: vec![0.0; rows * layout.width::<f32>()],
            bytes: vec![0; rows * layout.width::<u8>()],
            indices: vec![0; rows * layout.width::<u32>()],
            layout: Arc::clone(layout),
            rows,
        }
    }

    /// The layout of each row.
    #[inline]
    pub fn layout(&self) -> &Arc<Layout> {
        &self.layout
    }

    /// The number of rows.
    #[inline]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// One value.
    #[inline]
    pub fn row(&self, index: usize) -> Row<'_> {
        Row { batch: self, index }
    }

    /// All entries of type `T`, row after row.
    #[inline]
    pub fn values<T: Entry>(&self) -> &[T] {
        T::column(self)
    }

    /// All entries of type `T`, row after row, for writing.
    #[inline]
    pub fn values_mut<T: Entry>(&mut self) -> &mut [T] {
        T::column_mut(self)
    }

    /// One row's entries of type `T`, for writing.
    #[inline]
    pub fn row_mut<T: Entry>(&mut self, index: usize) -> &mut [T] {
        let width = self.layout.width::<T>();
        &mut self.values_mut()[index * width..][..width]
    }

    /// Adds rows of zeros, or drops the last rows.
    pub fn resize(&mut self, rows: usize) {
        self.floats.resize(rows * self.layout.width::<f32>(), 0.0);
        self.bytes.resize(rows * self.layout.width::<u8>(), 0);
        self.indices.resize(rows * self.layout.width::<u32>(), 0);
        self.rows = rows;
    }

    /// Saves or loads the first `rows` rows.
    pub fn state(&mut self, rows: usize, state: &mut State<'_>) -> Result<(), StateError> {
        if rows > self.rows {
            return Err(state.refuse("rows", format!("{rows} do not fit in {}", self.rows)));
        }
        state.array("floats", &mut self.floats[..rows * self.layout.width::<f32>()])?;
        state.array("bytes", &mut self.bytes[..rows * self.layout.width::<u8>()])?;
        state.array("indices", &mut self.indices[..rows * self.layout.width::<u32>()])
    }

    /// Copies some rows of a batch with the same layout, to the rows from `first` on.
    pub fn copy_rows(&mut self, first: usize, from: &Self, rows: Range<usize>) {
        fn copy<T: Entry>(to: &mut Batch, first: usize, from: &Batch, rows: &Range<usize>) {
            let width = to.layout.width::<T>();
            if width > 0 {
                let values = &from.values::<T>()[rows.start * width..rows.end * width];
                to.values_mut()[first * width..][..values.len()].copy_from_slice(values);
            }
        }
        copy::<f32>(self, first, from, &rows);
        copy::<u8>(self, first, from, &rows);
        copy::<u32>(self, first, from, &rows);
    }

    /// Copies a row of a batch with the same layout.
    pub(crate) fn set_row(&mut self, row: usize, from: Row<'_>) {
        self.copy_rows(row, from.batch, from.index..from.index + 1);
    }

    #[cold]
    pub(crate) fn clear_row(&mut self, row: usize) {
        self.set_row(row, Self::zeros(&self.layout, 1).row(0));
    }

    /// Sets a row from the bytes of its leaves, in order. There must be [`Layout::row_bytes`].
    #[doc(hidden)]
    pub fn set_leaf_bytes(&mut self, row: usize, mut bytes: &[u8]) {
        let Self { layout, floats, bytes: small, indices, rows } = self;
        let columns: [&mut [u8]; 3] = [cast_slice_mut(floats), small, cast_slice_mut(indices)];
        for leaf in layout.leaves() {
            let (start, range) = (row * (columns[leaf.column].len() / *rows), leaf.byte_range());
            let values;
            (values, bytes) = bytes.split_at(range.len());
            columns[leaf.column][start..][range].copy_from_slice(values);
        }
    }
}

/// One observation or action in a [`Batch`].
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    batch: &'a Batch,
    index: usize,
}

impl<'a> Row<'a> {
    /// The layout of its space.
    #[inline]
    pub fn layout(self) -> &'a Layout {
        &self.batch.layout
    }

    /// All of its entries of type `T`, in the order of the space's leaves.
    #[inline]
    pub fn all<T: Entry>(self) -> &'a [T] {
        let width = self.batch.layout.width::<T>();
        &self.batch.values()[self.index * width..][..width]
    }

    /// The part of a dict that has this dotted name.
    pub fn part<T: Entry>(self, name: &str) -> Result<&'a [T], EnvError> {
        let layout = &self.batch.layout;
        Ok(&self.all()[layout.leaves()[layout.find::<T>(Some(name))?].range.clone()])
    }

    /// The value of a space that has a single discrete entry.
    #[inline(always)]
    pub fn discrete(self) -> Result<usize, EnvError> {
        match self.all::<u32>() {
            [index] => Ok(*index as usize),
            _ => Err(self.not_discrete()),
        }
    }

    #[cold]
    fn not_discrete(self) -> EnvError {
        format!("{} is not one discrete value", self.batch.layout.space()).into()
    }

    /// Appends the bytes of its leaves, in order.
    #[doc(hidden)]
    pub fn append_leaf_bytes(self, bytes: &mut Vec<u8>) {
        let columns =
            [cast_slice(self.all::<f32>()), self.all::<u8>(), cast_slice(self.all::<u32>())];
        for leaf in self.layout().leaves() {
            bytes.extend_from_slice(&columns[leaf.column][leaf.byte_range()]);
        }
    }
}
