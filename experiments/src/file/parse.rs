//! From text to a tree. Ron does the parsing: a borrowed `RawValue` is a slice of the text, and so
//! gives each part's place.

use std::fmt;
use std::sync::Arc;

use ron::error::{Error as RonError, SpannedError};
use ron::value::RawValue;
use serde::de::{self, Deserialize, Deserializer};

use super::BACKSLASHES;
use super::source::{Place, Source};
use super::tree::{Field, Node, Value};
use crate::error::{Error, Result};

pub(super) fn parse(source: Arc<Source>) -> Result<Node> {
    let whole = Place { range: 0..source.text.len(), source };
    // Errors that arise within a `RawValue` have the right place, as this is the outermost.
    let raw: &RawValue =
        ron::from_str(whole.text()).map_err(|error| syntax_error(&whole, &error))?;
    node(&whole, raw)
}

fn node(parent: &Place, raw: &RawValue) -> Result<Node> {
    let text = raw.trim().get_ron();
    let place = parent.of_slice(text);
    let word = text.split(|c: char| !(c.is_alphanumeric() || c == '_')).next().unwrap_or("");
    let is_name = word.starts_with(|c: char| !c.is_ascii_digit())
        && !text[word.len()..].starts_with(['"', '#', '\'']);
    let name = is_name.then(|| word.to_owned());
    // Without its name, `Some(1)` or `true` is read like any other tuple or word.
    let body = if is_name { &text[word.len()..] } else { text };
    let nodes = |items: Vec<&RawValue>| {
        items.into_iter().map(|item| node(&place, item)).collect::<Result<_>>()
    };
    let value = match split(body).ok_or_else(|| unreadable(&place))? {
        Parsed::Leaf(value) => value,
        Parsed::Items(items) if body.starts_with('[') => Value::List(nodes(items)?),
        Parsed::Items(items) if items.is_empty() => Value::Record { name, fields: Vec::new() },
        Parsed::Items(items) => Value::Tuple { name, items: nodes(items)? },
        Parsed::Entries(entries) => {
            let entry = |(key, value)| Ok((node(&place, key)?, node(&place, value)?));
            Value::Map(entries.into_iter().map(entry).collect::<Result<_>>()?)
        }
        Parsed::Fields(fields) => {
            let field = |(name, value): (&str, _)| {
                Ok(Field {
                    name: name.to_owned(),
                    place: place.of_slice(name),
                    node: node(&place, value)?,
                })
            };
            Value::Record { name, fields: fields.into_iter().map(field).collect::<Result<_>>()? }
        }
    };
    Ok(Node { place, value })
}

impl Place {
    /// The place of a slice of this place's source.
    fn of_slice(&self, slice: &str) -> Self {
        let start = slice.as_ptr().addr() - self.source.text.as_ptr().addr();
        Self { source: Arc::clone(&self.source), range: start..start + slice.len() }
    }
}

/// Valid RON that no setting can be, such as a range or a byte string.
fn unreadable(place: &Place) -> Error {
    place.refuse(format_args!(
        "{} is not a number, a name, a string, a list or a struct",
        place.quoted()
    ))
}

fn syntax_error(whole: &Place, SpannedError { code, span }: &SpannedError) -> Error {
    let text = whole.text();
    let line = text.split_inclusive('\n').nth(span.end.line - 1).unwrap_or(&text[text.len()..]);
    let column = line.char_indices().nth(span.end.col - 1).map_or(line.len(), |(at, _)| at);
    let rest = &text[whole.of_slice(line).range.start + column..];
    let (place, found) = match rest.trim_ascii_start().chars().next() {
        Some(next) => {
            let place = whole.of_slice(rest.trim_ascii_start());
            let token = place.text().split([' ', '\r', '\n']).next().unwrap_or("");
            // A character that looks like ASCII, or like nothing, is told apart by its number.
            let found = if next.is_ascii_graphic() {
                place.of_slice(token).quoted()
            } else {
                format!("{next:?} (U+{:04X})", u32::from(next))
            };
            (place, found)
        }
        None => (whole.of_slice(&text[text.trim_end().len()..]), "the end of the text".to_owned()),
    };
    let expected = match code {
        RonError::ExceededRecursionLimit => return place.refuse("brackets are nested too deeply"),
        RonError::InvalidEscape(_) => {
            return place.refuse(format_args!("syntax error: unknown escape; {BACKSLASHES}"));
        }
        RonError::Eof if text.contains(['(', '[']) => "expected a closing bracket".to_owned(),
        RonError::Eof | RonError::UnexpectedChar(_) => "expected a value".to_owned(),
        RonError::ExpectedComma => "expected a comma or a closing bracket".to_owned(),
        RonError::ExpectedIdentifier | RonError::SuggestRawIdentifier(_) => {
            "expected a field's name".to_owned()
        }
        RonError::ExpectedMapColon => "expected a colon".to_owned(),
        RonError::TrailingCharacters => "expected nothing more after one value".to_owned(),
        other => other.to_string(),
    };
    place.refuse(format_args!("syntax error: {expected}, found {found}"))
}

/// One level of a value.
enum Parsed<'a> {
    Leaf(Value),
    Items(Vec<&'a RawValue>),
    Fields(Vec<(&'a str, &'a RawValue)>),
    Entries(Vec<(&'a RawValue, &'a RawValue)>),
}

fn split(body: &str) -> Option<Parsed<'_>> {
    if body.is_empty() {
        return Some(Parsed::Items(Vec::new()));
    }
    let mut deserializer = ron::Deserializer::from_str(body).ok()?;
    deserializer.deserialize_any(OneLevel { braces: body.starts_with('{') }).ok()
}

struct OneLevel {
    braces: bool,
}

impl<'de> de::Visitor<'de> for OneLevel {
    type Value = Parsed<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a setting")
    }

    fn visit_i64<E>(self, number: i64) -> Result<Parsed<'de>, E> {
        Ok(Parsed::Leaf(Value::Integer(number.into())))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Parsed<'de>, E> {
        Ok(Parsed::Leaf(Value::Integer(number.into())))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Parsed<'de>, E> {
        Ok(Parsed::Leaf(Value::Float(number)))
    }

    fn visit_str<E>(self, text: &str) -> Result<Parsed<'de>, E> {
        Ok(Parsed::Leaf(Value::Text(text.to_owned())))
    }

    fn visit_unit<E>(self) -> Result<Parsed<'de>, E> {
        Ok(Parsed::Items(Vec::new()))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut seq: A) -> Result<Parsed<'de>, A::Error> {
        std::iter::from_fn(|| seq.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Parsed::Items)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Parsed<'de>, A::Error> {
        if self.braces { pairs(map).map(Parsed::Entries) } else { pairs(map).map(Parsed::Fields) }
    }
}

fn pairs<'de, Key: Deserialize<'de>, A: de::MapAccess<'de>>(
    mut map: A,
) -> Result<Vec<(Key, &'de RawValue)>, A::Error> {
    std::iter::from_fn(|| map.next_entry().transpose()).collect()
}
