//! Serde's side of the reader. All leniency about how a value is written lives here.

use serde::de::{self, Deserializer, Visitor, value::Error};

use super::access::{self, Variant};
use super::reader::Reader;
use super::tree::{Node, Value};
use super::{buffered, names};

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
        let is_buffered = buffered::is_buffer(&visitor);
        if is_buffered && this.is_flattened {
            if this.pass.spoiled.is_some_and(|node| std::ptr::eq(node, this.node)) {
                return visitor.visit_bytes(buffered::NO_SETTING);
            }
            this.pass.buffered.borrow_mut().extend(this.field);
        }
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
                Some(name) if is_buffered => buffered::visit_variant(name, this, visitor),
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
        let is_record = matches!(self.node.value, Value::Record { .. });
        let this = if is_record { self } else { self.value()? };
        match &this.node.value {
            // A struct with a flattened part asks for a map, and writes itself as `Name({..})`.
            Value::Map(entries) => {
                let this = Self { is_flattened: this.is_flattened || self.is_payload, ..this };
                visitor.visit_map(access::entries(this, entries)?)
            }
            Value::Record { name, fields } if name.is_none() || this.is_payload => {
                let this = Self { is_flattened: true, ..this };
                visitor.visit_map(access::fields(this, fields, None)?)
            }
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
