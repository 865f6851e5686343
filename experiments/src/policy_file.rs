//! A policy's file on disk. Its contents are [`Policy::to_bytes`].

use std::fs::File;
use std::path::{Path, PathBuf};

use thorndike_agents::{Policy, PolicyFile, Registry};
use thorndike_engine::prelude::Cpu;

use crate::array_file::{ArrayFile, Cause};
use crate::error::{Error, Result};
use crate::file::{BACKSLASHES, Document, Flat};
use crate::folder;

/// Writes a policy, complete in itself. The same policy always gives the same bytes.
pub fn save_policy(policy: &Policy, path: impl AsRef<Path>) -> Result<()> {
    folder::replace(path.as_ref(), &encode(policy)?)
}

/// Reads a policy onto the CPU, where its larger ops use all cores. `registry` must know its layers.
///
/// A program that only plays a policy needs no more than [`Policy::from_bytes`].
pub fn load_policy(path: impl AsRef<Path>, registry: &Registry) -> Result<Policy> {
    let path = path.as_ref();
    let bytes = File::open(path).map_err(Cause::from).and_then(read);
    bytes.and_then(|bytes| decode(&bytes, registry)).map_err(|cause| {
        let name = path.to_string_lossy();
        Error::Input(match name.contains(char::is_control) {
            true => format!("cannot load the policy {name:?}: {cause}; {BACKSLASHES}"),
            false => format!("cannot load the policy {name}: {cause}"),
        })
    })
}

/// The file that a setting means: the one that it names, or a run's last policy.
pub(crate) fn at(path: &Path) -> PathBuf {
    if path.is_dir() { path.join(folder::POLICY) } else { path.into() }
}

/// The contents of a policy's file.
pub(crate) fn encode(policy: &Policy) -> Result<Vec<u8>> {
    policy.to_bytes().map_err(|cause| Error::Failed(format!("cannot store the policy: {cause}")))
}

/// A file of another kind is refused by its header, before it is read whole.
fn read(file: File) -> Result<Vec<u8>, Cause> {
    let file = ArrayFile::open(file)?;
    PolicyFile::check_kind(&file.header)?;
    Ok(file.into_bytes()?)
}

fn decode(bytes: &[u8], registry: &Registry) -> Result<Policy, Cause> {
    let file = PolicyFile::parse(bytes)?;
    let description = Document::parse("its metadata", file.description()?)?;
    // A later format may have other fields, so its number is looked at before they are.
    for (path, value) in description.flatten() {
        if let ("format", Flat::Number(format)) = (path.as_str(), value) {
            PolicyFile::check_format(format)?;
        }
    }
    Ok(file.into_policy(description.read(registry)?, Cpu::default())?)
}

/// Looks for damage without building the policy, so it needs no registry.
pub(crate) fn check(file: File) -> Result<(), Cause> {
    Ok(PolicyFile::parse(&read(file)?)?.check()?)
}
