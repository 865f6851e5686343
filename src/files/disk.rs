//! Whole files, with their path in every error.

use core::fmt::Display;
use std::io::Write;
use std::{fs, path::Path};

use crate::error::{Error, Result};

fn failure(path: &Path, problem: impl Display) -> Error {
    Error::File { path: path.display().to_string(), problem: problem.to_string() }
}

pub(super) fn read<T, Problem: Display>(
    path: &Path,
    parse: impl FnOnce(&[u8]) -> Result<T, Problem>,
) -> Result<T> {
    let bytes = fs::read(path).map_err(|error| failure(path, error))?;
    parse(&bytes).map_err(|problem| failure(path, problem))
}

/// By way of a file beside it, so that a full disk or a crash leaves the old one whole.
pub(super) fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let partial = path.with_added_extension("partial");
    let mut file = fs::File::create(&partial).map_err(|error| failure(path, error))?;
    let written = file.write_all(bytes).and_then(|()| file.sync_all());
    written.and_then(|()| fs::rename(&partial, path)).map_err(|error| {
        let _ = fs::remove_file(&partial);
        failure(path, error)
    })
}
