//! Finding the files of a run that are missing or damaged, and that its checkpoint can rebuild.

use std::io::{self, Read};

use crate::error::{Error, RunResult};
use crate::file::{self, Document};
use crate::folder::{self, Directory};
use crate::policy_file;

/// A file's name, and a sentence that says what is wrong with it.
pub(crate) type Damage = (&'static str, String);

/// Looks at `experiment.ron`, and at each policy that the run is known to have written. A file
/// that the system fails to read may be sound, so that is an error.
pub(crate) fn find(run: &Directory, has_best_policy: bool) -> RunResult<Vec<Damage>> {
    let best = has_best_policy.then_some(folder::BEST_POLICY);
    let mut found = Vec::new();
    for name in [folder::EXPERIMENT, folder::POLICY].into_iter().chain(best) {
        let problem = match run.read(name)? {
            None => Some("it is missing".to_owned()),
            Some(file) if name == folder::EXPERIMENT => {
                let mut bytes = Vec::new();
                file.take(file::MOST_BYTES).read_to_end(&mut bytes).map_err(run.reading(name))?;
                (!is_experiment(&bytes)).then(|| "it is damaged".to_owned())
            }
            Some(file) => match policy_file::check(file).map_err(|cause| cause.downcast()) {
                Ok(()) => None,
                Err(Ok::<Box<io::Error>, _>(error)) => return Err(run.reading(name)(*error)),
                Err(Err(cause)) => Some(cause.to_string()),
            },
        };
        found.extend(problem.map(|it| (name, format!("{}: {it}", run.path.join(name).display()))));
    }
    Ok(found)
}

/// Whether it is whole, whatever names it uses.
fn is_experiment(bytes: &[u8]) -> bool {
    let has_env = |document: Document| {
        document.flatten().iter().any(|(path, _)| path.eq_ignore_ascii_case("env"))
    };
    Document::parse(folder::EXPERIMENT, &encoding_rs::UTF_8.decode(bytes).0).is_ok_and(has_env)
}

/// Adds the way to rebuild a file to the error of reading it, if the run has checkpoints.
pub(crate) fn with_remedy(error: Error, run: &std::path::Path) -> Error {
    if !run.join(folder::CHECKPOINTS).read_dir().is_ok_and(|mut names| names.next().is_some()) {
        return error;
    }
    Error::Input(format!(
        "{error}\nIf the file is lost or damaged, --resume rebuilds it from a checkpoint."
    ))
}
