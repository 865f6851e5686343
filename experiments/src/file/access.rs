//! Hands the parts of lists, structs, maps and variants to serde.

use std::collections::HashSet;

use serde::de::{self, DeserializeSeed, Deserializer, IntoDeserializer, Visitor, value::Error};

use super::names;
use super::reader::{Entry, Reader};
use super::tree::{Field, Node, Value};

pub(super) fn items<'a, 'de>(
    parent: Reader<'a>,
    items: &'a [Node],
) -> impl de::SeqAccess<'de, Error = Error> {
    let length = matches!(parent.node.value, Value::Tuple { .. }).then_some(items.len());
    Items { items: items.iter().map(move |item| parent.at(item)), length }
}

/// Refuses a key that is repeated, where a map would keep only its last value.
pub(super) fn entries<'a, 'de>(
    parent: Reader<'a>,
    entries: &'a [(Node, Node)],
) -> Result<impl de::MapAccess<'de, Error = Error>, Error> {
    let mut seen = HashSet::new();
    if let Some((key, _)) = entries.iter().find(|(key, _)| !seen.insert(key.to_string())) {
        return Err(parent.fail_at(&key.place, format_args!("the key {key} is given twice")));
    }
    let pair = move |(key, node): &'a (Node, Node)| match &key.value {
        Value::Text(name) => {
            (parent.at(key), parent.at_field(Entry { name, place: &key.place, node }))
        }
        _ => (parent.at(key), parent.at(node)),
    };
    Ok(Pairs { pairs: entries.iter().map(pair), value: None })
}

/// Refuses a field that is repeated or not `allowed`, whether or not the struct would.
pub(super) fn fields<'a, 'de>(
    parent: Reader<'a>,
    fields: &'a [Field],
    allowed: Option<&[&'static str]>,
) -> Result<impl de::MapAccess<'de, Error = Error> + use<'a, 'de>, Error> {
    let mut pairs: Vec<(&str, Reader<'_>)> = Vec::new();
    for field in fields {
        let name = allowed
            .map_or(Ok(field.name.as_str()), |allowed| names::find("field", &field.name, allowed));
        let name = name.map_err(|problem| parent.fail_at(&field.place, problem))?;
        if pairs.iter().any(|pair| pair.0 == name) {
            return Err(
                parent.fail_at(&field.place, format_args!("the field `{name}` is given twice"))
            );
        }
        pairs.push((
            name,
            parent.at_field(Entry { name: &field.name, place: &field.place, node: &field.node }),
        ));
    }
    Ok(Pairs {
        pairs: pairs.into_iter().map(|(name, value)| (name.into_deserializer(), value)),
        value: None,
    })
}

struct Items<I> {
    items: I,
    /// Only a tuple gives it, which is how a free-form value tells `(1, 2)` from `[1, 2]`.
    length: Option<usize>,
}

impl<'a, 'de, I: Iterator<Item = Reader<'a>>> de::SeqAccess<'de> for Items<I> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.length = self.length.map(|left| left.saturating_sub(1));
        self.items.next().map(|item| item.feed(seed)).transpose()
    }

    fn size_hint(&self) -> Option<usize> {
        self.length
    }
}

struct Pairs<'a, I> {
    pairs: I,
    value: Option<Reader<'a>>,
}

impl<'a, 'de, Key, I> de::MapAccess<'de> for Pairs<'a, I>
where
    Key: Deserializer<'de, Error = Error>,
    I: Iterator<Item = (Key, Reader<'a>)>,
{
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some((key, value)) = self.pairs.next() else { return Ok(None) };
        self.value = Some(value);
        seed.deserialize(key).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.value
            .take()
            .ok_or_else(|| de::Error::custom("a value was read before its key"))?
            .feed(seed)
    }
}

pub(super) struct Variant<'a> {
    pub name: &'a str,
    pub payload: Reader<'a>,
}

impl<'a, 'de> de::EnumAccess<'de> for Variant<'a> {
    type Error = Error;
    type Variant = Reader<'a>;

    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Reader<'a>), Error> {
        Ok((seed.deserialize(self.name.into_deserializer())?, self.payload))
    }
}

impl<'de> de::VariantAccess<'de> for Reader<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        de::Deserialize::deserialize(self)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        self.feed(seed)
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_tuple(len, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_struct("", fields, visitor)
    }
}
