//! Takes plain values out of the tree, and blames each error on the node that caused it.

use std::cell::{Cell, RefCell};
use std::fmt::Display;

use serde::de::{self, DeserializeOwned, DeserializeSeed, Visitor, value::Error};

use super::source::Place;
use super::tree::{Node, Value};
use super::{access, names};

pub(super) fn read<T: DeserializeOwned>(root: &Node) -> Result<T, crate::Error> {
    let refuse = |node, place: &Place, problem: &dyn Display| match root
        .path_to(node)
        .filter(|path| !path.is_empty())
    {
        Some(path) => place.refuse(format_args!("{path}: {problem}")),
        None => place.refuse(problem),
    };
    let pass = Pass::default();
    let value = T::deserialize(Reader::new(root, &pass)).map_err(|error| {
        let (node, place) = pass.blamed.get().unwrap_or((root, &root.place));
        refuse(node, place, &error)
    })?;
    // Serde drops a field that no part of a flattened struct knows. Such a field is one whose
    // value can be spoiled without effect.
    for field in pass.buffered.take() {
        let pass = Pass { spoiled: Some(field.node), ..Pass::default() };
        if T::deserialize(Reader::new(root, &pass)).is_ok() {
            let problem = format_args!("unknown field `{}`", field.name);
            return Err(refuse(field.node, field.place, &problem));
        }
    }
    Ok(value)
}

/// A field of a struct, or an entry of a map whose key is text.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub name: &'a str,
    /// Of the name.
    pub place: &'a Place,
    pub node: &'a Node,
}

/// What one reading of a tree shares.
#[derive(Default)]
pub(super) struct Pass<'a> {
    /// Where the innermost error arose. It is kept apart from the error, which loses all but its
    /// text on the way out of a registered type.
    blamed: Cell<Option<(&'a Node, &'a Place)>>,
    /// The fields within flattened structs, which serde has buffered and may never look at.
    pub buffered: RefCell<Vec<Entry<'a>>>,
    /// A node that is read as a value that no setting takes.
    pub spoiled: Option<&'a Node>,
}

#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub node: &'a Node,
    pub pass: &'a Pass<'a>,
    /// The node's name was a variant's, so only what is in its brackets remains to be read.
    pub is_payload: bool,
    /// The node is within what may be a struct with `#[serde(flatten)]`, which is read as a map.
    pub is_flattened: bool,
    /// The field that the node is the value of.
    pub field: Option<Entry<'a>>,
}

impl<'a> Reader<'a> {
    fn new(node: &'a Node, pass: &'a Pass<'a>) -> Self {
        Self { node, pass, is_payload: false, is_flattened: false, field: None }
    }

    pub fn at(self, node: &'a Node) -> Self {
        Self { node, is_payload: false, field: None, ..self }
    }

    pub fn at_field(self, field: Entry<'a>) -> Self {
        Self { field: Some(field), ..self.at(field.node) }
    }

    pub fn payload(self) -> Self {
        Self { is_payload: true, ..self }
    }

    pub fn feed<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self).map_err(|error| self.fail(error))
    }

    pub fn fail_at(self, place: &'a Place, problem: impl Display) -> Error {
        self.pass.blamed.set(self.pass.blamed.get().or(Some((self.node, place))));
        de::Error::custom(problem)
    }

    pub fn fail(self, problem: impl Display) -> Error {
        self.fail_at(&self.node.place, problem)
    }

    pub fn expected(self, what: impl Display) -> Error {
        self.fail(format_args!("expected {what}, found {}", self.node.place.quoted()))
    }

    /// The one value in the brackets of `Name(value)`.
    pub fn only_item(self) -> Result<Self, Error> {
        match &self.node.value {
            Value::Tuple { items, .. } if items.len() == 1 => Ok(self.at(&items[0])),
            _ => Err(self.expected(format_args!(
                "one value in brackets, as in `{}(..)`",
                self.node.name().unwrap_or("")
            ))),
        }
    }

    /// This node as a value in its own right.
    pub fn value(self) -> Result<Self, Error> {
        if self.is_payload { self.only_item() } else { Ok(self) }
    }

    /// A struct's name may be left out, but must not be another's.
    pub fn check_name(self, name: &'static str) -> Result<(), Error> {
        match self.node.name().filter(|_| !self.is_payload) {
            Some(typed) => {
                names::find("name", typed, &[name]).map(drop).map_err(|problem| self.fail(problem))
            }
            None => Ok(()),
        }
    }

    pub fn float(self) -> Result<f64, Error> {
        match self.node.value {
            Value::Integer(number) => Ok(number as f64),
            Value::Float(number) if number.is_finite() => Ok(number),
            _ => Err(self.expected("a finite number")),
        }
    }

    /// Only when it is spelt out, and not for a number that overflows.
    pub fn infinity(self) -> Option<f64> {
        match self.node.place.text() {
            "inf" => Some(f64::INFINITY),
            "-inf" => Some(f64::NEG_INFINITY),
            _ => None,
        }
    }

    /// `5e4` is a count, as long as it is whole and a float holds it exactly.
    pub fn integer<T: TryFrom<i128> + Display>(self, least: T, most: T) -> Result<T, Error> {
        let number = match self.node.value {
            Value::Integer(number) => Some(number),
            Value::Float(number) if number.fract() == 0.0 => {
                Some(number as i128).filter(|n| n.unsigned_abs() <= 1 << 53)
            }
            _ => return Err(self.expected("a whole number")),
        };
        let converted = number.and_then(|number| T::try_from(number).ok());
        converted
            .ok_or_else(|| self.expected(format_args!("a whole number from {least} to {most}")))
    }

    pub fn items<'de, V: Visitor<'de>>(
        self,
        count: Option<usize>,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let unnamed = self.is_payload || self.node.name().is_none();
        match (&self.node.value, count) {
            (Value::List(items), None) => visitor.visit_seq(access::items(self, items)),
            (Value::List(items) | Value::Tuple { items, .. }, Some(count))
                if unnamed && items.len() == count =>
            {
                visitor.visit_seq(access::items(self, items))
            }
            (_, Some(count)) => Err(self.expected(format_args!("{count} values in brackets"))),
            (_, None) => Err(self.expected("a list in square brackets")),
        }
    }
}
