//! Values that are passed to Python, as data.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{self, Deserializer, MapAccess, SeqAccess, VariantAccess};
use serde::ser::{SerializeTuple, Serializer};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// An argument of a Python constructor.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Argument {
    /// `None`
    None,
    /// `bool`
    Bool(bool),
    /// `int`
    Integer(i64),
    /// `float`
    Float(f64),
    /// `str`
    Text(String),
    /// `list`
    List(Vec<Argument>),
    /// `tuple`
    Tuple(Vec<Argument>),
    /// `dict`
    Dict(Vec<(Argument, Argument)>),
}

impl Argument {
    /// What JSON cannot tell apart, or cannot hold, is tagged with its type.
    fn to_json(&self) -> Value {
        let all = |items: &[Self]| items.iter().map(Self::to_json).collect::<Value>();
        match self {
            Self::None | Self::Bool(_) | Self::Integer(_) | Self::Text(_) => json!(self),
            Self::Float(number) => json!({"float": format!("{number:e}")}),
            Self::List(items) => json!({"list": all(items)}),
            Self::Tuple(items) => json!({"tuple": all(items)}),
            Self::Dict(entries) => {
                let pair = |(key, value): &(Self, Self)| [key.to_json(), value.to_json()];
                json!({"dict": Vec::from_iter(entries.iter().map(pair))})
            }
        }
    }
}

pub(super) fn keywords_to_json(args: &BTreeMap<String, Argument>) -> Value {
    json!({"dict": Vec::from_iter(args.iter().map(|(name, value)| (name, value.to_json())))})
}

/// Reads keyword arguments, of which none may come twice.
pub(super) fn keywords<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, Argument>, D::Error> {
    into_keywords(Argument::deserialize(deserializer)?)
}

pub(super) fn into_keywords<E: de::Error>(args: Argument) -> Result<BTreeMap<String, Argument>, E> {
    let malformed = || E::custom(r#"expected named arguments, as in `{"gravity": -9.8}`"#);
    let Argument::Dict(entries) = args else { return Err(malformed()) };
    let named = |(key, value)| match key {
        Argument::Text(name) => Ok((name, value)),
        _ => Err(malformed()),
    };
    entries.into_iter().map(named).collect()
}

impl Serialize for Argument {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::None => serializer.serialize_none(),
            Self::Bool(flag) => flag.serialize(serializer),
            Self::Integer(number) => number.serialize(serializer),
            Self::Float(number) => number.serialize(serializer),
            Self::Text(text) => text.serialize(serializer),
            Self::List(items) => items.serialize(serializer),
            Self::Tuple(items) => {
                let mut tuple = serializer.serialize_tuple(items.len())?;
                items.iter().try_for_each(|item| tuple.serialize_element(item))?;
                tuple.end()
            }
            Self::Dict(entries) => {
                serializer.collect_map(entries.iter().map(|(key, value)| (key, value)))
            }
        }
    }
}

impl<'de> Deserialize<'de> for Argument {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyArgument)
    }
}

struct AnyArgument;

impl<'de> de::Visitor<'de> for AnyArgument {
    type Value = Argument;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number, a string, `true`, `false`, `None`, a list, a tuple or a map")
    }

    fn visit_none<E>(self) -> Result<Argument, E> {
        Ok(Argument::None)
    }

    fn visit_unit<E>(self) -> Result<Argument, E> {
        Ok(Argument::None)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Argument, E> {
        Ok(Argument::Bool(flag))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Argument, E> {
        Ok(Argument::Integer(number))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Argument, E> {
        let too_large = |_| E::custom(format_args!("{number} is over {}", i64::MAX));
        number.try_into().map(Argument::Integer).map_err(too_large)
    }

    fn visit_f64<E>(self, number: f64) -> Result<Argument, E> {
        Ok(Argument::Float(number))
    }

    fn visit_str<E>(self, text: &str) -> Result<Argument, E> {
        Ok(Argument::Text(text.into()))
    }

    fn visit_some<D: Deserializer<'de>>(self, value: D) -> Result<Argument, D::Error> {
        Argument::deserialize(value)
    }

    /// Serde has one visitor for both. An experiment file gives the length of a tuple alone.
    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Argument, A::Error> {
        let kind = if seq.size_hint().is_some() { Argument::Tuple } else { Argument::List };
        let items = std::iter::from_fn(|| seq.next_element().transpose());
        items.collect::<Result<_, _>>().map(kind)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Argument, A::Error> {
        let mut entries: Vec<(Argument, Argument)> = Vec::new();
        while let Some((key, value)) = map.next_entry()? {
            if entries.iter().any(|entry| entry.0 == key) {
                return Err(de::Error::custom(format_args!("{} is given twice", json!(key))));
            }
            entries.push((key, value));
        }
        Ok(Argument::Dict(entries))
    }

    fn visit_enum<A: de::EnumAccess<'de>>(self, access: A) -> Result<Argument, A::Error> {
        let (word, variant): (String, _) = access.variant()?;
        match &*word {
            "inf" => variant.unit_variant().map(|()| Argument::Float(f64::INFINITY)),
            _ => Err(de::Error::custom(format_args!(
                "Python's names and strings go in quotes, as in \"{word}\""
            ))),
        }
    }
}
