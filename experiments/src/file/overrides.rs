//! `--set PATH=VALUE`: edits to the tree, made before it is read.

use serde::{Serialize, de::DeserializeOwned};
use thorndike_agents::Registry;

use super::source::Source;
use super::tree::{Field, Node, Value};
use super::{Document, parse::parse};
use crate::error::{Error, Result};

pub(crate) struct Override {
    /// As the user typed it, for errors.
    argument: String,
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
        // `network[0]` and `network.0` are the same.
        let path = path.replace('[', ".").replace(']', "");
        let mut parents: Vec<_> = path.split('.').map(|step| step.trim().to_owned()).collect();
        let field = parents
            .pop()
            .filter(|field| !field.is_empty() && !parents.iter().any(String::is_empty));
        let field = field.ok_or_else(malformed)?;
        Ok(Self {
            argument: argument.to_owned(),
            parents,
            field,
            value: parse(Source::argument(argument, value))?,
        })
    }

    pub fn sets(&self, field: &str) -> bool {
        self.parents.is_empty() && self.field.eq_ignore_ascii_case(field)
    }

    /// Whether one of the two settings is, or is inside, the other. Then their order matters.
    fn overlaps(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|edit| edit.parents.iter().chain([&edit.field]));
        ours.zip(theirs).all(|(a, b)| a.eq_ignore_ascii_case(b))
    }

    fn parent_in<'a>(&self, root: &'a mut Node) -> Option<&'a mut Node> {
        self.parents.iter().try_fold(root, |node, step| node.child_mut(step))
    }

    /// Replaces or adds one part of `parent`.
    fn put(&self, parent: &mut Node, step: &str, node: Node) -> Result<()> {
        if parent.is_word("None") {
            let whole = self.parents.join(".");
            let problem = format!(
                "`{whole}` is `None`, and has no part `{step}`; set all of it, with `--set {whole}=..`"
            );
            return Err(self.value.place.refuse(problem));
        }
        if let Some(old) = parent.child_mut(step) {
            *old = node;
        } else if let Value::Record { fields, .. } = &mut parent.value {
            fields.push(Field { name: step.to_owned(), place: self.value.place.clone(), node });
        } else {
            return Err(self
                .value
                .place
                .refuse(format_args!("{} has no part `{step}`", parent.place.quoted())));
        }
        Ok(())
    }

    /// Writes out the defaults on the way to the setting, so that it changes nothing beside it.
    /// A step that has no default is misspelt, and becomes an empty field for the reader to refuse.
    fn open_path(&self, root: &mut Node, resolved: &str) -> Result<()> {
        let defaults = parse(Source::argument(&self.argument, resolved))?;
        let place = parse(Source::argument(&self.argument, "()"))?.place;
        let empty = Node { place, value: Value::Record { name: None, fields: Vec::new() } };
        let (mut node, mut default) = (root, Some(&defaults));
        for step in &self.parents {
            default = default.and_then(|default| default.child(step));
            if node.child(step).is_none() {
                self.put(node, step, default.unwrap_or(&empty).clone())?;
            }
            node = node.child_mut(step).expect("the part is there, or was just added");
        }
        Ok(())
    }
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
            edit.open_path(&mut self.root, &resolved)?;
            let parent = edit.parent_in(&mut self.root).expect("the path was just opened");
            edit.put(parent, &edit.field, edit.value.clone())?;
        }
        Ok(())
    }
}
