//! A serde deserializer over the tree. All leniency about how a value is written lives here.

use std::cell::Cell;
use std::fmt::Display;

use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Visitor, value::Error};

use super::access::{self, Variant};
use super::names;
use super::source::Place;
use super::tree::{Node, Value};

pub(super) fn read<T: DeserializeOwned>(root: &Node) -> Result<T, crate::Error> {
    let blamed = Cell::new(None);
    T::deserialize(Reader { node: root, blamed: &blamed, is_payload: false }).map_err(|error| {
        let (node, place) = blamed.get().unwrap_or((root, &root.place));
        match root.path_to(node).filter(|path| !path.is_empty()) {
            Some(path) => place.refuse(format_args!("{path}: {error}")),
            None => place.refuse(error),
        }
    })
}

#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub node: &'a Node,
    /// Where the innermost error arose. It is kept apart from the error, which loses all but its
    /// text on the way out of a registered type.
    blamed: &'a Cell<Option<(&'a Node, &'a Place)>>,
    /// The node's name was a variant's, so only what is in its brackets remains to be read.
    is_payload: bool,
}

impl<'a> Reader<'a> {
    pub fn at(self, node: &'a Node) -> Self {
        Self { node, is_payload: false, ..self }
    }

    pub fn payload(self) -> Self {
        Self { is_payload: true, ..self }
    }

    pub fn feed<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self).map_err(|error| self.fail(error))
    }

    pub fn fail_at(self, place: &'a Place, problem: impl Display) -> Error {
        self.blamed.set(self.blamed.get().or(Some((self.node, place))));
        de::Error::custom(problem)
    }

    fn fail(self, problem: impl Display) -> Error {
        self.fail_at(&self.node.place, problem)
    }

    fn expected(self, what: impl Display) -> Error {
        self.fail(format_args!("expected {what}, found {}", self.node.place.quoted()))
    }

    /// The one value in the brackets of `Name(value)`.
    fn only_item(self) -> Result<Self, Error> {
        match &self.node.value {
            Value::Tuple { items, .. } if items.len() == 1 => Ok(self.at(&items[0])),
            _ => Err(self.expected(format_args!(
                "one value in brackets, as in `{}(..)`",
                self.node.name().unwrap_or("")
            ))),
        }
    }

    /// This node as a value in its own right.
    fn value(self) -> Result<Self, Error> {
        if self.is_payload { self.only_item() } else { Ok(self) }
    }

    /// A struct's name may be left out, but must not be another's.
    fn check_name(self, name: &'static str) -> Result<(), Error> {
        match self.node.name().filter(|_| !self.is_payload) {
            Some(typed) => {
                names::find("name", typed, &[name]).map(drop).map_err(|problem| self.fail(problem))
            }
            None => Ok(()),
        }
    }

    fn float(self) -> Result<f64, Error> {
        match self.node.value {
            Value::Integer(number) => Ok(number as f64),
            Value::Float(number) if number.is_finite() => Ok(number),
            _ => Err(self.expected("a finite number")),
        }
    }

    /// Only when it is spelt out, and not for a number that overflows.
    fn infinity(self) -> Option<f64> {
        match self.node.place.text() {
            "inf" => Some(f64::INFINITY),
            "-inf" => Some(f64::NEG_INFINITY),
            _ => None,
        }
    }

    /// `5e4` is a count, as long as it is whole and a float holds it exactly.
    fn integer<T: TryFrom<i128> + Display>(self, least: T, most: T) -> Result<T, Error> {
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

    fn items<'de, V: Visitor<'de>>(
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

macro_rules! integers {
    ($($method:ident => $visit:ident($type:ty)),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit(self.value()?.integer(<$type>::MIN, <$type>::MAX)?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let this = self.value()?;
        if let Some(infinity) = this.infinity() {
            return visitor.visit_f64(infinity);
        }
        match &this.node.value {
            Value::Integer(number) if *number < 0 => this.deserialize_i64(visitor),
            Value::Integer(_) => this.deserialize_u64(visitor),
            Value::Float(_) => this.deserialize_f64(visitor),
            Value::Text(text) => visitor.visit_str(text),
            Value::List(items) | Value::Tuple { name: None, items } => {
                visitor.visit_seq(access::items(this, items))
            }
            Value::Map(entries) => visitor.visit_map(access::entries(this, entries)?),
            Value::Record { name: None, fields } => {
                visitor.visit_map(access::fields(this, fields, None)?)
            }
            _ if this.node.is_word("NaN") => this.deserialize_f64(visitor),
            _ if this.node.is_word("None") => visitor.visit_none(),
            _ if this.node.is_word("true") || this.node.is_word("false") => {
                this.deserialize_bool(visitor)
            }
            _ => match this.node.name() {
                Some("Some") => visitor.visit_some(this.only_item()?),
                Some(name) => visitor.visit_enum(Variant { name, payload: this.payload() }),
                None => Err(this.expected(&visitor as &dyn de::Expected)),
            },
        }
    }

    integers!(
        deserialize_i8 => visit_i8(i8), deserialize_i16 => visit_i16(i16),
        deserialize_i32 => visit_i32(i32), deserialize_i64 => visit_i64(i64),
        deserialize_u8 => visit_u8(u8), deserialize_u16 => visit_u16(u16),
        deserialize_u32 => visit_u32(u32), deserialize_u64 => visit_u64(u64)
    );

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f64(self.value()?.float()?)
    }

    /// The limits of a space are f32, and may be infinite.
    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let this = self.value()?;
        visitor.visit_f32(match this.infinity() {
            Some(infinity) => infinity as f32,
            None => Some(this.float()? as f32)
                .filter(|number| number.is_finite())
                .ok_or_else(|| this.expected("a number that fits f32"))?,
        })
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let this = self.value()?;
        if !this.node.is_word("true") && !this.node.is_word("false") {
            return Err(this.expected("`true` or `false`"));
        }
        visitor.visit_bool(this.node.is_word("true"))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let this = self.value()?;
        match this.node.name() {
            _ if this.node.is_word("None") => visitor.visit_none(),
            Some(name) if name.eq_ignore_ascii_case("Some") => {
                visitor.visit_some(this.only_item()?)
            }
            _ => visitor.visit_some(this),
        }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_unit_struct("()", visitor)
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.check_name(name)?;
        match &self.node.value {
            Value::Record { fields, .. } if fields.is_empty() => visitor.visit_unit(),
            _ => Err(self.expected(format_args!(
                "`{}` alone, with no settings",
                self.node.name().unwrap_or(name)
            ))),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let named = self.node.name().is_some_and(|typed| typed.eq_ignore_ascii_case(name));
        let bracketed =
            matches!(self.node.value, Value::Tuple { name: None, ref items } if items.len() == 1);
        visitor.visit_newtype_struct(if self.is_payload || named || bracketed {
            self.only_item()?
        } else {
            self
        })
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.value()?.items(None, visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Error> {
        // Both `Name(1, 2)` and `Name((1, 2))` hold a pair.
        let lone =
            matches!(&self.node.value, Value::Tuple { items, .. } if items.len() == 1 && len > 1);
        if lone { self.value()? } else { self }.items(Some(len), visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.check_name(name)?;
        self.payload().items(Some(len), visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        allowed: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.check_name(name)?;
        match &self.node.value {
            Value::Record { fields, .. } => {
                visitor.visit_map(access::fields(self, fields, Some(allowed))?)
            }
            // Plain RON writes a variant that holds a struct as `Name((field: value))`.
            Value::Tuple { items, .. }
                if self.is_payload
                    && matches!(
                        items[..],
                        [Node { value: Value::Record { name: None, .. }, .. }]
                    ) =>
            {
                self.at(&items[0]).deserialize_struct(name, allowed, visitor)
            }
            _ => Err(self.expected(format_args!(
                "named fields in round brackets, from {}",
                names::list(allowed)
            ))),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        allowed: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let this = self.value()?;
        if let Some(typed) = this.node.name() {
            let name = names::find("name", typed, allowed).map_err(|problem| this.fail(problem))?;
            return visitor.visit_enum(Variant { name, payload: this.payload() });
        }
        let hint = match &this.node.value {
            Value::Text(text) => names::suggestion(text, allowed),
            _ => String::new(),
        };
        let found = this.node.place.quoted();
        Err(this.fail(format_args!(
            "expected a name, found {found};{hint} allowed: {}",
            names::list(allowed)
        )))
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let this = self.value()?;
        match &this.node.value {
            Value::Text(text) => visitor.visit_str(text),
            _ => Err(this.expected("a string in double quotes")),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let this = self.value()?;
        match this.node.value {
            Value::Map(_) | Value::Record { name: None, .. } => this.deserialize_any(visitor),
            _ => Err(this.expected("a map in curly brackets, as in `{\"key\": ..}`")),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        char str bytes byte_buf identifier
    }
}
