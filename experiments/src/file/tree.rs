//! A RON value whose parts remember their names and places.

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

/// A setting as a table shows it.
pub(crate) enum Flat {
    Number(f64),
    Bool(bool),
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

    /// Each part, with the step of a dotted path that leads to it.
    pub fn children(&self) -> Vec<(String, &Self)> {
        match &self.value {
            Value::Record { fields, .. } => {
                fields.iter().map(|field| (field.name.clone(), &field.node)).collect()
            }
            Value::List(items) | Value::Tuple { items, .. } => {
                items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
            }
            _ => Vec::new(),
        }
    }

    pub fn child(&self, step: &str) -> Option<&Self> {
        self.children()
            .into_iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(step))
            .map(|child| child.1)
    }

    pub fn child_mut(&mut self, step: &str) -> Option<&mut Self> {
        match &mut self.value {
            Value::Record { fields, .. } => fields
                .iter_mut()
                .find(|field| field.name.eq_ignore_ascii_case(step))
                .map(|field| &mut field.node),
            Value::List(items) | Value::Tuple { items, .. } => {
                items.get_mut(step.parse::<usize>().ok()?)
            }
            _ => None,
        }
    }

    /// The node at a dotted path, or the last one on the way that exists.
    pub fn nearest(&self, path: &str) -> &Self {
        let (step, rest) = path.split_once('.').unwrap_or((path, ""));
        self.child(step).map_or(self, |child| child.nearest(rest))
    }

    /// The dotted path from here to `target`. It leaves out the `0` of `Linear(64)`.
    pub fn path_to(&self, target: &Self) -> Option<String> {
        if std::ptr::eq(self, target) {
            return Some(String::new());
        }
        self.children().into_iter().find_map(|(step, child)| {
            let rest = child.path_to(target)?;
            let lone = matches!(&self.value, Value::Tuple { items, .. } if items.len() == 1);
            Some(if lone { rest } else { join(&step, &rest) })
        })
    }

    /// A record gives its name and then its fields. Anything else is one entry.
    pub fn flatten(&self) -> Vec<(String, Flat)> {
        let flat = match &self.value {
            Value::Record { name, fields } if !fields.is_empty() => {
                let name = name.clone().map(|name| (String::new(), Flat::Text(name)));
                let inner = fields.iter().flat_map(|field| {
                    field
                        .node
                        .flatten()
                        .into_iter()
                        .map(|(path, flat)| (join(&field.name, &path), flat))
                });
                return name.into_iter().chain(inner).collect();
            }
            Value::Integer(number) if (*number as f64) as i128 == *number => {
                Flat::Number(*number as f64)
            }
            Value::Float(number) => Flat::Number(*number),
            _ if self.is_word("true") || self.is_word("false") => Flat::Bool(self.is_word("true")),
            _ => Flat::Text(self.place.text().to_owned()),
        };
        vec![(String::new(), flat)]
    }
}

fn join(outer: &str, inner: &str) -> String {
    if inner.is_empty() { outer.to_owned() } else { format!("{outer}.{inner}") }
}
