//! Values that serde buffers before it knows their types, as under `#[serde(flatten)]` or
//! `#[serde(untagged)]`. Its buffer holds an enum only as JSON writes one.

use serde::de::value::{Error, MapDeserializer};
use serde::de::{Deserializer, Expected, IntoDeserializer, Visitor};

use super::access;
use super::reader::Reader;
use super::tree::Value;

/// Bytes that are not even text.
pub(super) const NO_SETTING: &[u8] = b"\xff";

/// Whether `visitor` fills serde's buffer. Its type is private, and erased on the way here, so it
/// is known only by what it says that it expects.
pub(super) fn is_buffer(visitor: &dyn Expected) -> bool {
    visitor.to_string() == "any value"
}

/// Gives `Name` as a string, and `Name(..)` as a map of one entry.
pub(super) fn visit_variant<'de, V: Visitor<'de>>(
    name: &str,
    variant: Reader<'_>,
    visitor: V,
) -> Result<V::Value, Error> {
    if variant.node.is_word(name) && !variant.node.place.text().ends_with(')') {
        return visitor.visit_str(name);
    }
    visitor.visit_map(MapDeserializer::new([(name, Payload(variant))].into_iter()))
}

/// What is in a variant's brackets.
struct Payload<'a>(Reader<'a>);

impl<'de> Deserializer<'de> for Payload<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.0.node.value {
            Value::Record { fields, .. } => {
                visitor.visit_map(access::fields(self.0, fields, None)?)
            }
            Value::Tuple { items, .. } if items.len() > 1 => {
                visitor.visit_seq(access::items(self.0, items))
            }
            _ => self.0.only_item()?.deserialize_any(visitor),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

impl IntoDeserializer<'_, Error> for Payload<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
