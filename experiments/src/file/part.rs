//! The parts of a document as documents of their own, for a file whose values belong to another.

use std::fmt::{self, Display};

use super::Document;
use super::source::Place;
use super::tree::Value;
use crate::error::Error;

/// A field of a struct, an entry of a map or an item of a list.
pub(crate) struct Part {
    /// The field's name, the entry's key or the item's position.
    pub step: String,
    pub value: Document,
    pub(super) place: Place,
}

impl Part {
    /// An error at the part's name.
    pub fn refuse(&self, problem: impl Display) -> Error {
        self.place.refuse(problem)
    }
}

impl Document {
    /// In the order in which they were written.
    pub fn parts(&self) -> Vec<Part> {
        let children = self.root.children().into_iter();
        children
            .map(|child| Part {
                step: child.step,
                value: Self { root: child.node.clone() },
                place: child.place.clone(),
            })
            .collect()
    }

    pub fn part(&self, step: &str) -> Option<Self> {
        self.root.child(step).map(|node| Self { root: node.clone() })
    }

    /// `number`, with errors about it pointing at this value.
    pub fn replaced_by(&self, number: f64) -> Self {
        let whole = number.fract() == 0.0 && number.abs() <= 2f64.powi(53);
        let mut root = self.root.clone();
        root.value = if whole { Value::Integer(number as i128) } else { Value::Float(number) };
        Self { root }
    }
}

/// One line of RON, whatever the spacing, comments and spelling of numbers.
impl Display for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.root.fmt(f)
    }
}
