//! Reading and writing RON files.
//!
//! Derived serde alone cannot read a file as people write it, and `ron::Value` drops names. So ron
//! parses the text once into a small tree whose nodes keep their names and places. `--set` edits
//! that tree, and one deserializer over it feeds plain derived structs.

mod access;
mod buffered;
mod deserializer;
mod names;
mod overrides;
mod parse;
mod part;
mod reader;
mod source;
#[cfg(test)]
mod tests;
mod tree;

pub(crate) use overrides::Override;
pub(crate) use part::Part;
pub(crate) use tree::Flat;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::{Serialize, de::DeserializeOwned};
use thorndike_agents::Registry;
use thorndike_envs::SettingError;

use crate::error::{Error, Result};
use source::Source;
use tree::Node;

pub(crate) const MOST_BYTES: u64 = 256 * 1024;
/// For a Windows path that was pasted into a string.
pub(crate) const BACKSLASHES: &str = "in a path, write / or two backslashes for each backslash";

/// A parsed file, which is not yet known to fit any schema.
#[derive(Clone)]
pub(crate) struct Document {
    root: Node,
}

impl Document {
    pub fn load(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| Error::Input(format!("cannot read {name}: {error}")))?;
        if bytes.len() as u64 > MOST_BYTES {
            return Err(Error::Input(format!(
                "{name} is over the limit of {} KiB",
                MOST_BYTES / 1024
            )));
        }
        // The encoding is UTF-8, unless a byte-order mark says otherwise.
        let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        let document = Self::parse(&name, &text)?;
        // In a comment, such bytes change nothing.
        if is_malformed && let Some(string) = document.root.string_with(char::REPLACEMENT_CHARACTER)
        {
            return Err(string.place.refuse(format_args!(
                "this text is not valid {}; save the file as UTF-8",
                encoding.name()
            )));
        }
        Ok(document)
    }

    /// `name` stands for the text in errors.
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        Ok(Self { root: parse::parse(Source::file(name, text))? })
    }

    pub fn read<T: DeserializeOwned>(&self, registry: &Registry) -> Result<T> {
        registry.reading(|| reader::read(&self.root))
    }

    /// The error, at the place of its setting or of the nearest one around it that was written.
    pub fn locate(&self, error: &SettingError) -> Error {
        self.root.nearest(error.path()).place.refuse(error)
    }

    /// Every setting under its dotted path.
    pub fn flatten(&self) -> Vec<(String, Flat)> {
        self.root.flatten()
    }
}

/// The text that [`Document::read`] turns back into `value`.
pub(crate) fn write(value: &impl Serialize) -> Result<String> {
    thorndike_agents::to_ron(value).map_err(Error::Input)
}
