//! A RON value whose parts remember their names and places.

use std::fmt::{self, Display};

use super::source::Place;

#[derive(Clone)]
pub(super) struct Node {
    pub place: Place,
    pub value: Value,
}

#[derive(Clone)]
pub(super) enum Value {
    Integer(i128),
    Float(f64),
    Text(String),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
    /// `Name(field: value)` or `(field: value)`. A bare word, be it `Relu`, `true` or `None`, is a
    /// record with no fields, as is `Name()`.
    Record {
        name: Option<String>,
        fields: Vec<Field>,
    },
    /// `Name(value, ...)` or `(value, ...)`.
    Tuple {
        name: Option<String>,
        items: Vec<Node>,
    },
}

#[derive(Clone)]
pub(super) struct Field {
    pub name: String,
    pub place: Place,
    pub node: Node,
}

pub(super) struct Child<'a> {
    /// The step of a dotted path that leads to it.
    pub step: String,
    /// Of its name or key, if it has one.
    pub place: &'a Place,
    pub node: &'a Node,
}

/// A setting as a table shows it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Flat {
    Number(f64),
    Bool(bool),
    /// One line of RON.
    Text(String),
}

impl Node {
    pub fn name(&self) -> Option<&str> {
        match &self.value {
            Value::Record { name, .. } | Value::Tuple { name, .. } => name.as_deref(),
            _ => None,
        }
    }

    /// Whether this is the bare `word`, in any letter case.
    pub fn is_word(&self, word: &str) -> bool {
        matches!(&self.value, Value::Record { name: Some(name), fields }
            if fields.is_empty() && name.eq_ignore_ascii_case(word))
    }

    /// The step that leads to the value of a map's entry with this key.
    pub fn as_step(&self) -> String {
        match &self.value {
            Value::Text(text) => text.clone(),
            _ => self.to_string(),
        }
    }

    pub fn children(&self) -> Vec<Child<'_>> {
        let child = |step, place, node| Child { step, place, node };
        match &self.value {
            Value::Record { fields, .. } => fields
                .iter()
                .map(|field| child(field.name.clone(), &field.place, &field.node))
                .collect(),
            Value::Map(entries) => {
                entries.iter().map(|(key, node)| child(key.as_step(), &key.place, node)).collect()
            }
            Value::List(items) | Value::Tuple { items, .. } => (items.iter().enumerate())
                .map(|(index, item)| child(index.to_string(), &item.place, item))
                .collect(),
            _ => Vec::new(),
        }
    }

    /// A field goes by any letter case, but a key is the user's own text.
    fn position(&self, step: &str) -> Option<usize> {
        match &self.value {
            Value::Record { fields, .. } => {
                fields.iter().position(|field| field.name.eq_ignore_ascii_case(step))
            }
            Value::Map(entries) => entries.iter().position(|(key, _)| key.as_step() == step),
            Value::List(items) | Value::Tuple { items, .. } => {
                step.parse().ok().filter(|&index| index < items.len())
            }
            _ => None,
        }
    }

    /// A step goes straight into the map of `Name({..})`, which is how a flattened struct is written.
    pub fn child(&self, step: &str) -> Option<&Self> {
        if let Value::Tuple { items, .. } = &self.value
            && let [map @ Self { value: Value::Map(_), .. }] = &items[..]
            && step != "0"
        {
            return map.child(step);
        }
        self.position(step).map(|index| self.children()[index].node)
    }

    pub fn child_mut(&mut self, step: &str) -> Option<&mut Self> {
        if matches!(self.value, Value::Tuple { .. }) && self.position(step).is_none() {
            self.child(step)?;
            return self.child_mut("0")?.child_mut(step);
        }
        let index = self.position(step)?;
        match &mut self.value {
            Value::Record { fields, .. } => Some(&mut fields[index].node),
            Value::Map(entries) => Some(&mut entries[index].1),
            Value::List(items) | Value::Tuple { items, .. } => Some(&mut items[index]),
            _ => None,
        }
    }

    /// The node at a dotted path, or the last one on the way that exists.
    pub fn nearest(&self, path: &str) -> &Self {
        let (step, rest) = path.split_once('.').unwrap_or((path, ""));
        self.child(step).map_or(self, |child| child.nearest(rest))
    }

    /// The first string, as a key or as a value, that has this character.
    pub fn string_with(&self, character: char) -> Option<&Self> {
        let inner: Vec<_> = match &self.value {
            Value::Text(text) => return text.contains(character).then_some(self),
            Value::Map(entries) => entries.iter().flat_map(|(key, node)| [key, node]).collect(),
            _ => self.children().into_iter().map(|child| child.node).collect(),
        };
        inner.into_iter().find_map(|node| node.string_with(character))
    }

    /// The dotted path from here to `target`. It leaves out the `0` of `Linear(64)`.
    pub fn path_to(&self, target: &Self) -> Option<String> {
        if std::ptr::eq(self, target) {
            return Some(String::new());
        }
        self.children().into_iter().find_map(|Child { step, node, .. }| {
            let rest = node.path_to(target)?;
            let lone = matches!(&self.value, Value::Tuple { items, .. } if items.len() == 1);
            Some(if lone { rest } else { join(&step, &rest) })
        })
    }

    /// A record gives its name and then its fields, and a map its entries. Anything else is one entry.
    pub fn flatten(&self) -> Vec<(String, Flat)> {
        let parts = || {
            self.children().into_iter().flat_map(|Child { step, node, .. }| {
                let step = step.escape_debug().to_string();
                node.flatten().into_iter().map(move |(path, flat)| (join(&step, &path), flat))
            })
        };
        let flat = match &self.value {
            Value::Record { name, fields } if !fields.is_empty() => {
                let name = name.clone().map(|name| (String::new(), Flat::Text(name)));
                return name.into_iter().chain(parts()).collect();
            }
            Value::Map(_) => return parts().collect(),
            Value::Integer(number) if (*number as f64) as i128 == *number => {
                Flat::Number(*number as f64)
            }
            Value::Float(number) if number.is_finite() => Flat::Number(*number),
            _ if self.is_word("true") || self.is_word("false") => Flat::Bool(self.is_word("true")),
            _ => Flat::Text(self.to_string()),
        };
        vec![(String::new(), flat)]
    }
}

impl Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn list(parts: impl Iterator<Item = impl Display>) -> String {
            parts.map(|part| part.to_string()).collect::<Vec<_>>().join(", ")
        }
        let name = self.name().unwrap_or("");
        match &self.value {
            Value::Integer(number) => write!(f, "{number}"),
            Value::Float(number) => write!(f, "{number:?}"),
            Value::Text(text) => write!(f, "{text:?}"),
            Value::List(items) => write!(f, "[{}]", list(items.iter())),
            Value::Map(entries) => {
                let entries = entries.iter().map(|(key, value)| format!("{key}: {value}"));
                write!(f, "{{{}}}", list(entries))
            }
            Value::Record { name: Some(_), fields } if fields.is_empty() => f.write_str(name),
            Value::Record { fields, .. } => {
                let fields = fields.iter().map(|field| format!("{}: {}", field.name, field.node));
                write!(f, "{name}({})", list(fields))
            }
            Value::Tuple { items, .. } => write!(f, "{name}({})", list(items.iter())),
        }
    }
}

fn join(outer: &str, inner: &str) -> String {
    if inner.is_empty() { outer.to_owned() } else { format!("{outer}.{inner}") }
}
