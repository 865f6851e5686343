//! Asking Slurm: its limit on arrays, and which of a sweep's arrays it still holds.

use std::collections::{BTreeSet, HashSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::plan;
use crate::error::{Error, Result};
use crate::folder;

/// The job arrays last submitted for a sweep, each `ID` or `ID;CLUSTER`, as sbatch prints it.
pub(super) struct Arrays {
    path: PathBuf,
    ids: Vec<String>,
}

impl Arrays {
    pub fn none(out: &Path) -> Self {
        Self { path: plan::own_folder(out).join("arrays"), ids: Vec::new() }
    }

    pub fn load(out: &Path) -> Result<Self> {
        let none = Self::none(out);
        match std::fs::read_to_string(&none.path) {
            Ok(text) => Ok(Self { ids: text.lines().map(str::to_owned).collect(), ..none }),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(none),
            Err(error) => {
                Err(Error::Input(format!("cannot read {}: {error}", none.path.display())))
            }
        }
    }

    pub fn add(&mut self, id: &str) -> Result<()> {
        self.ids.push(id.to_owned());
        folder::replace(&self.path, self.ids.join("\n").as_bytes())
    }

    pub fn numbers(&self) -> Vec<String> {
        self.ids.iter().map(|id| split(id).0.to_owned()).collect()
    }

    /// The numbers of those with a job that is pending, running, suspended or completing.
    pub fn queued(&self) -> Result<Vec<String>> {
        let mut listed = HashSet::new();
        for cluster in self.ids.iter().map(|id| split(id).1).collect::<BTreeSet<_>>() {
            // With `--jobs`, an id that Slurm has forgotten would be an error.
            let mut squeue = Command::new("squeue");
            squeue.args(["--me", "--all", "--noheader", "--format=%F"]);
            squeue.args(cluster.map(|name| format!("--clusters={name}")));
            // Each of these would act as a filter.
            for (name, _) in std::env::vars_os() {
                if name.as_encoded_bytes().starts_with(b"SQUEUE_") {
                    squeue.env_remove(name);
                }
            }
            listed.extend(call(&mut squeue)?.split_whitespace().map(str::to_owned));
        }
        Ok(self.numbers().into_iter().filter(|number| listed.contains(number)).collect())
    }
}

/// An array's number, and its cluster if sbatch named one.
fn split(id: &str) -> (&str, Option<&str>) {
    id.split_once(';').map_or((id, None), |(number, cluster)| (number, Some(cluster)))
}

pub(super) fn refuse_queued(out: &Path, queued: &[String]) -> Result<()> {
    if queued.is_empty() {
        return Ok(());
    }
    Err(Error::Input(format!(
        "Slurm still holds jobs of the sweep in {}; wait for them by running that sweep with \
         --slurm --wait, or end them with `scancel {}`",
        out.display(),
        queued.join(" ")
    )))
}

/// The most tasks in an array whose indices start at 0.
pub(super) fn largest_array() -> Result<usize> {
    let config = call(Command::new("scontrol").args(["show", "config"]))?;
    match array_limit(&config) {
        Some(0) => {
            Err(Error::Input("this cluster has no job arrays: its MaxArraySize is 0".into()))
        }
        Some(limit) => Ok(limit),
        None => Err(Error::Input("`scontrol show config` gives no MaxArraySize".into())),
    }
}

/// `MaxArraySize` bounds the indices, and `max_array_tasks` in `SchedulerParameters` their number.
fn array_limit(config: &str) -> Option<usize> {
    let number = |setting: &str, name: &str| {
        let (key, value) = setting.split_once('=')?;
        key.trim().eq_ignore_ascii_case(name).then(|| value.trim().parse::<usize>().ok())?
    };
    let indices = config.lines().find_map(|line| number(line, "MaxArraySize"))?;
    let scheduler = config.lines().find_map(|line| line.strip_prefix("SchedulerParameters"));
    let parameters = scheduler.unwrap_or("").trim_start_matches([' ', '=']);
    let tasks = parameters.split(',').find_map(|setting| number(setting, "max_array_tasks"));
    Some(tasks.map_or(indices, |tasks| tasks.min(indices)))
}

/// What one of Slurm's commands prints. What it says on stderr is in the error, or is passed on.
pub(super) fn call(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output().map_err(|error| {
        Error::Input(format!(
            "cannot run {name}, which a sweep on Slurm needs on the PATH: {error}"
        ))
    })?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    if !output.status.success() {
        return Err(Error::Input(format!(
            "{name} failed ({}): {}",
            output.status,
            complaint.trim()
        )));
    }
    complaint.lines().for_each(crate::progress::say);
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lower_of_the_two_limits_on_arrays_holds() {
        let size = "MaxArraySize            = 1001\nMaxJobCount             = 10000\n";
        for (parameters, limit) in [
            ("(null)", 1001),
            ("max_array_tasks=50", 50),
            ("bf_continue,max_array_tasks=50,defer", 50),
            ("max_array_tasks=5000", 1001),
        ] {
            let config = format!("{size}SchedulerParameters     = {parameters}\n");
            assert_eq!(array_limit(&config), Some(limit));
        }
        assert_eq!(array_limit(""), None);
    }
}
