//! Asking Slurm: its limit on arrays, and which of a sweep's arrays it still holds.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::plan;
use crate::error::{Error, Result};
use crate::folder;
use crate::progress::say;

/// A job array. It displays as sbatch prints it: `NUMBER` or `NUMBER;CLUSTER`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Array {
    pub number: u64,
    /// `None` is the local one.
    pub cluster: Option<String>,
}

impl Array {
    pub fn parse(line: &str) -> Option<Self> {
        let mut parts = line.trim().splitn(2, ';');
        let array =
            Self { number: parts.next()?.parse().ok()?, cluster: parts.next().map(Into::into) };
        (!line.contains('\0') && array.cluster.as_deref() != Some("")).then_some(array)
    }
}

impl Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.number)?;
        self.cluster.iter().try_for_each(|cluster| write!(f, ";{cluster}"))
    }
}

pub(super) fn numbers(arrays: &[Array]) -> Vec<String> {
    arrays.iter().map(|array| array.number.to_string()).collect()
}

/// The job script of the sweep in `out`.
pub(super) fn script(out: &Path) -> Result<PathBuf> {
    std::path::absolute(plan::own_folder(out).join("job.sh")).map_err(Error::writing(out))
}

fn record_path(out: &Path) -> PathBuf {
    plan::own_folder(out).join("arrays")
}

pub(super) fn record(out: &Path, arrays: &[Array]) -> Result<()> {
    let lines: Vec<_> = arrays.iter().map(Array::to_string).collect();
    folder::replace(&record_path(out), lines.join("\n").as_bytes())
}

/// The arrays last submitted for the sweep in `out`.
pub(super) fn recorded(out: &Path) -> Result<Vec<Array>> {
    let path = record_path(out);
    let bytes = match std::fs::read(&path) {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        Err(error) => return Err(Error::Input(format!("cannot read {}: {error}", path.display()))),
    };
    let text = String::from_utf8_lossy(&bytes);
    let arrays: Vec<_> = text.split('\n').map(Array::parse).collect();
    if arrays.contains(&None) {
        let path = path.display();
        say(format_args!("warning: {path} is damaged, so jobs are looked for by their script"));
    }
    Ok(arrays.into_iter().flatten().collect())
}

/// The arrays of the sweep in `out` with a job that is pending, running, suspended or completing.
///
/// They are those of `known`, and any other that runs the sweep's script on their clusters or on
/// `clusters`: a record may be lost, and sbatch may be killed after it has submitted.
pub(super) fn queued(out: &Path, known: &[Array], clusters: &[String]) -> Result<Vec<Array>> {
    let of_known = known.iter().map(|array| array.cluster.as_deref());
    let mut asked: BTreeSet<_> =
        of_known.chain(single_clusters(clusters).into_iter().filter(Option::is_some)).collect();
    if asked.is_empty() {
        asked.insert(None);
    }
    let (script, mut queued) = (script(out)?.to_string_lossy().into_owned(), Vec::new());
    for cluster in asked {
        // With `--jobs`, an id that Slurm has forgotten would be an error.
        let mut squeue = query("squeue", cluster);
        let listed = call(squeue.args(["--me", "--all", "--noheader", "--format=%F %o"]))?;
        for line in listed.lines() {
            let (number, command) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
            let Ok(number) = number.parse() else { continue };
            let array = Array { number, cluster: cluster.map(str::to_owned) };
            if (known.contains(&array) || command.starts_with(&script)) && !queued.contains(&array)
            {
                queued.push(array);
            }
        }
    }
    queued.sort_by_key(|array| array.number);
    Ok(queued)
}

/// A command that asks about one cluster, whatever the environment says.
fn query(program: &str, cluster: Option<&str>) -> Command {
    let mut command = Command::new(program);
    command.args(cluster.map(|name| format!("--clusters={name}"))).env_remove("SLURM_CLUSTERS");
    // Each of these would act as a filter.
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"SQUEUE_") {
            command.env_remove(name);
        }
    }
    command
}

/// The local cluster stands in for none, and for `all`, which scontrol does not take.
fn single_clusters(clusters: &[String]) -> Vec<Option<&str>> {
    match clusters {
        [] => vec![None],
        _ => clusters.iter().map(|name| (name != "all").then_some(name.as_str())).collect(),
    }
}

pub(super) fn refuse_queued(out: &Path, queued: &[Array]) -> Result<()> {
    let Some(first) = queued.first() else { return Ok(()) };
    let cluster = first.cluster.as_ref().map(|name| format!("--clusters={name} "));
    let beside: Vec<_> = queued.iter().filter(|it| it.cluster == first.cluster).cloned().collect();
    Err(Error::Input(format!(
        "Slurm still holds jobs of the sweep in {}; wait for them by running that sweep with \
         --slurm --wait, or end them with `scancel {}{}`",
        out.display(),
        cluster.unwrap_or_default(),
        numbers(&beside).join(" ")
    )))
}

/// The most tasks in an array whose indices start at 0, on whichever of `clusters` takes it.
pub(super) fn largest_array(clusters: &[String]) -> Result<usize> {
    single_clusters(clusters).into_iter().try_fold(usize::MAX, |least, cluster| {
        match array_limit(&call(query("scontrol", cluster).args(["show", "config"]))?) {
            Some(0) => Err(Error::Input(format!(
                "{} has no job arrays: its MaxArraySize is 0",
                cluster.unwrap_or("this cluster")
            ))),
            Some(limit) => Ok(least.min(limit)),
            None => Err(Error::Input("`scontrol show config` gives no MaxArraySize".into())),
        }
    })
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
    complaint.lines().for_each(say);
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
