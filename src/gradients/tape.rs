//! The marker that says, in a tensor's type, whether its ops are recorded.

use crate::sealed::Sealed;

/// [`NoneTape`] or [`OwnedTape`].
pub trait Tape:
    Sealed + Merge<NoneTape, Merged = Self> + Merge<Self, Merged = Self> + Sized + 'static
{
    /// Whether ops are recorded.
    const RECORDS: bool;
}

/// Marks a constant: ops on it are not recorded.
#[derive(Clone, Copy, Debug)]
pub enum NoneTape {}

/// Marks a tensor whose ops are recorded. The record is shared, so no operand or branch owns it.
#[derive(Clone, Copy, Debug)]
pub enum OwnedTape {}

/// The tape of an op with two operands: it records if either does.
pub trait Merge<Other>: Sealed {
    /// The result's tape.
    type Merged: Tape;
}

impl Sealed for NoneTape {}
impl Sealed for OwnedTape {}

impl Tape for NoneTape {
    const RECORDS: bool = false;
}

impl Tape for OwnedTape {
    const RECORDS: bool = true;
}

impl<Other: Tape> Merge<Other> for NoneTape {
    type Merged = Other;
}

impl<Other: Tape> Merge<Other> for OwnedTape {
    type Merged = OwnedTape;
}
