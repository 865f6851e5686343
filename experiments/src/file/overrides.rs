//! `--set PATH=VALUE`: edits to the tree, made before it is read.

use serde::{Serialize, de::DeserializeOwned};
use thorndike_agents::Registry;

use super::source::{Place, Source};
use super::tree::{Field, Node, Value};
use super::{Document, Part, parse::parse};
use crate::error::{Error, Result};

/// A setting with this prefix that is `None` stands for its neighbour without the prefix.
const CRITIC: &str = "critic_";
/// Those of these in `evaluation` that are `None` stand for the experiment's own.
const EVALUATED: [&str; 3] = ["env", "wrappers", "parameters"];

pub(crate) struct Override {
    /// Where the user wrote the path.
    place: Place,
    parents: Vec<String>,
    field: String,
    value: Node,
}

impl Override {
    /// `assignment` is `PATH=VALUE`, and `argument` is how the user wrote it.
    pub fn parse(argument: &str, assignment: &str) -> Result<Self> {
        let malformed =
            || Error::Input(format!("{argument}: expected PATH=VALUE, as in `agent.gamma=0.98`"));
        let (path, value) = assignment.split_once('=').ok_or_else(malformed)?;
        let (parents, field) = steps(path).ok_or_else(malformed)?;
        let value = parse(Source::argument(argument, value)).map_err(|error| {
            if value.trim().is_empty() || value.contains(['"', '(', '[', '{']) {
                return error;
            }
            Error::Input(format!(
                "{argument}: `{value}` is not a number or a name; text goes in double quotes, \
                 which the shell must keep, as in --set {path}='\"{value}\"'"
            ))
        })?;
        Ok(Self { place: value.place.clone(), parents, field, value })
    }

    /// Sets the path that is the key of `entry`.
    pub fn of_entry(entry: &Part, value: &Document) -> Result<Self> {
        let (parents, field) = steps(&entry.step)
            .ok_or_else(|| entry.refuse("expected a setting's path, as in \"agent.gamma\""))?;
        Ok(Self { place: entry.place.clone(), parents, field, value: value.root.clone() })
    }

    /// The steps that lead to the setting.
    pub fn path(&self) -> Vec<&str> {
        self.parents.iter().chain([&self.field]).map(String::as_str).collect()
    }

    pub fn sets(&self, field: &str) -> bool {
        self.parents.is_empty() && self.is_within(&[field])
    }

    /// Whether the setting is the one at this path, or inside it.
    pub fn is_within(&self, path: &[&str]) -> bool {
        let own = self.path();
        own.len() >= path.len() && own.iter().zip(path).all(|(a, b)| a.eq_ignore_ascii_case(b))
    }

    /// Whether one of the two settings is, or is inside, the other. Then their order matters.
    fn overlaps(&self, other: &Self) -> bool {
        self.path().iter().zip(other.path()).all(|(a, b)| a.eq_ignore_ascii_case(b))
    }

    /// The part that holds the setting, if the document spells it out.
    fn parent_in<'a>(&self, root: &'a mut Node) -> Option<&'a mut Node> {
        let parent = self.parents.iter().try_fold(root, |node, step| node.child_mut(step));
        parent.filter(|parent| !parent.is_word("None"))
    }

    /// Replaces or adds one part of `parent`.
    fn put(&self, parent: &mut Node, step: &str, node: Node) -> Result<()> {
        if let Some(old) = parent.child_mut(step) {
            *old = node;
            return Ok(());
        }
        let place = self.place.clone();
        match &mut parent.value {
            Value::Record { fields, .. } => fields.push(Field { name: step.into(), place, node }),
            Value::Map(entries) => {
                entries.push((Node { place, value: Value::Text(step.into()) }, node));
            }
            _ => {
                let whole = parent.place.quoted();
                return Err(place.refuse(format_args!("{whole} has no part `{step}`")));
            }
        }
        Ok(())
    }

    /// Writes out the defaults on the way to the setting, so that it changes nothing beside it.
    /// A step that has no default is misspelt, and becomes an empty field for the reader to refuse.
    fn open_path<'a>(&self, root: &'a mut Node, resolved: &str) -> Result<&'a mut Node> {
        let defaults = parse(Source::argument(&self.place.to_string(), resolved))?;
        let fields = Vec::new();
        let empty = Node { place: self.place.clone(), value: Value::Record { name: None, fields } };
        let (mut node, mut outer) = (root, Some(&defaults));
        for (depth, step) in self.parents.iter().enumerate() {
            let default = outer.and_then(|outer| default_of(outer, step));
            let is_evaluated =
                depth == 1 && EVALUATED.iter().any(|it| self.is_within(&["evaluation", it]));
            let default = match default {
                Some(own) if is_evaluated && own.is_word("None") => defaults.child(step),
                default => default,
            };
            if node.child(step).is_none_or(|child| child.is_word("None")) {
                self.put(node, step, default.unwrap_or(&empty).clone())?;
            }
            node = node.child_mut(step).expect("the part is there, or was just added");
            if node.is_word("None") {
                let (whole, part) = (self.parents[..=depth].join("."), self.path()[depth + 1]);
                return Err(self.place.refuse(format_args!(
                    "`{whole}` is `None`, and has no part `{part}`; set all of it, with the path `{whole}`"
                )));
            }
            outer = default;
        }
        Ok(node)
    }
}

/// The parents and the field of a dotted path. `network[0]` and `network.0` are the same.
fn steps(path: &str) -> Option<(Vec<String>, String)> {
    let path = path.replace('[', ".").replace(']', "");
    let mut steps: Vec<_> = path.split('.').map(|step| step.trim().to_owned()).collect();
    let field = steps.iter().all(|step| !step.is_empty()).then(|| steps.pop()).flatten()?;
    Some((steps, field))
}

fn default_of<'a>(resolved: &'a Node, step: &str) -> Option<&'a Node> {
    let own = resolved.child(step)?;
    let actors = || resolved.child(step.to_lowercase().strip_prefix(CRITIC)?);
    Some(if own.is_word("None") { actors().unwrap_or(own) } else { own })
}

impl Document {
    /// Applies the edits to a document of type `T`.
    ///
    /// An edit inside a part that is left out needs that part's default, and so a document that
    /// can be read. It waits for the others, which may be what makes the document complete.
    pub fn apply<T: Serialize + DeserializeOwned>(
        &mut self,
        edits: &[Override],
        registry: &Registry,
    ) -> Result<()> {
        let mut waiting: Vec<&Override> = Vec::new();
        for edit in edits {
            match edit
                .parent_in(&mut self.root)
                .filter(|_| !waiting.iter().any(|earlier| edit.overlaps(earlier)))
            {
                Some(parent) => edit.put(parent, &edit.field, edit.value.clone())?,
                None => waiting.push(edit),
            }
        }
        for edit in waiting {
            let resolved = super::write(&self.read::<T>(registry)?)?;
            let parent = edit.open_path(&mut self.root, &resolved)?;
            edit.put(parent, &edit.field, edit.value.clone())?;
        }
        Ok(())
    }
}
