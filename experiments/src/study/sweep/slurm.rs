//! A sweep as Slurm job arrays, with a job for each run. Slurm does all scheduling and retrying.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use thorndike_agents::Registry;

use super::queue::{self, Array};
use super::sbatch::Request;
use super::{Plan, Sweep, SweepOptions, SweepReport, plan};
use crate::error::{Error, Result};
use crate::progress::say;
use crate::study::RunState;
use crate::study::outcome::tally;
use crate::{Device, Experiment, RunOptions, Summary, folder, train};

pub(in crate::study) const JOB_COMMAND: &str = "sweep-job";

/// Paths reach it as arguments, so no text of the user's is ever shell code. Its directives yield
/// to the user's arguments. `exec` makes the trainer the batch process, which Slurm sends SIGTERM
/// when it pre-empts, requeues or cancels the job.
const SCRIPT: &str = r#"#!/bin/sh
#SBATCH --job-name=thorndike
#SBATCH --requeue
#SBATCH --open-mode=append
# Arguments: the program, the sweep's folder, and the run that this array's index 0 stands for.
cpus=${SLURM_CPUS_PER_TASK:-${SLURM_CPUS_ON_NODE:-1}}
exec "$1" sweep-job "$2" "$(($3 + SLURM_ARRAY_TASK_ID))" "$cpus"
"#;

/// Queries in a row that may fail while waiting, as they do while the controller restarts.
const MOST_FAILED_QUERIES: u32 = 10;

/// How a sweep is handed to Slurm.
#[derive(Clone, Debug)]
#[must_use]
pub struct Slurm {
    program: PathBuf,
    arguments: Vec<OsString>,
    wait: bool,
}

impl Slurm {
    /// Each job runs the file `program`: the `thorndike` binary, or one whose `main` calls
    /// [`thorndike_main`](crate::thorndike_main) with the sweep's registry.
    pub fn new(program: impl Into<PathBuf>) -> Self {
        Self { program: program.into(), arguments: Vec::new(), wait: false }
    }

    /// Adds arguments for sbatch, such as `--time=2:00:00`.
    pub fn arguments(mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Waits until the jobs have ended. Jobs that the same sweep queued earlier are waited for too.
    pub fn wait(self, wait: bool) -> Self {
        Self { wait, ..self }
    }

    fn check(&self) -> Result<Request> {
        let variable = |name: &str| Some(std::env::var_os(name)?.to_string_lossy().into_owned());
        let request = Request::read(&self.arguments, variable)?;
        if variable("SBATCH_ARRAY_INX").is_some() {
            say("warning: SBATCH_ARRAY_INX has no effect, since the sweep chooses the array");
        }
        if !self.program.is_file() {
            return Err(Error::Input(format!(
                "the program {} is not a file",
                self.program.display()
            )));
        }
        queue::call(Command::new("sbatch").arg("--version")).map(|_| request)
    }
}

impl Sweep {
    /// Submits the runs that have not finished to Slurm. The sweep's folder and the program must
    /// have the same paths on every node.
    pub fn submit(&self, options: &SweepOptions, slurm: &Slurm) -> Result<SweepReport> {
        // A login node need not have the GPUs that the jobs will.
        let mut report =
            self.check_as(options, |experiment| experiment.device = Device::Cpu)?.report;
        let request = slurm.check()?;
        if options.is_stopped() {
            return Ok(report);
        }
        let (out, largest) = (&options.out, queue::largest_array(&request.clusters)?);
        let lock = plan::lock(out)?;
        let mut arrays = queue::queued(out, &queue::recorded(out)?, &request.clusters)?;
        let plan = self.plan();
        if arrays.is_empty() {
            plan.save(out)?;
            // The last jobs may have ended since the check.
            report = self.inspect(out);
            arrays = self.submit_arrays(&report.pending(), largest, options, slurm, &request)?;
        } else if !slurm.wait || Plan::load(out)? != Some(plan) {
            queue::refuse_queued(out, &arrays)?;
        }
        drop(lock);

        report.queued = queue::numbers(&arrays);
        if report.queued.is_empty() {
            return Ok(report);
        }
        report.slurm_logs = (!request.sets_output).then(|| logs(out));
        if slurm.wait {
            report.queued = queue::numbers(&self.wait_for(arrays, options)?);
            report.runs = self.survey(out).runs;
        }
        for (index, run) in report.runs.iter_mut().enumerate() {
            if report.queued.is_empty() && run.state != RunState::Finished && run.error.is_none() {
                let task = index % largest;
                run.error = Some(format!("its Slurm job (array index {task}) ended before it did"));
            }
        }
        Ok(report)
    }

    /// Run `i` is index `i % largest` of an array, so a large sweep takes several.
    fn submit_arrays(
        &self,
        pending: &[usize],
        largest: usize,
        options: &SweepOptions,
        slurm: &Slurm,
        request: &Request,
    ) -> Result<Vec<Array>> {
        let parts: Vec<_> = pending.chunk_by(|a, b| a / largest == b / largest).collect();
        // A throttle holds within one array, so with one the arrays take turns.
        let takes_turns = options.jobs.is_some() && parts.len() > 1;
        if takes_turns && request.dependency.as_ref().is_some_and(|list| list.contains('?')) {
            return Err(Error::Input(
                "with --jobs, each array of this sweep depends on the one before, and Slurm cannot \
                 join that to a --dependency with `?`".into(),
            ));
        }
        let absolute = |path: &Path| std::path::absolute(path).map_err(Error::writing(path));
        let (out, program) = (absolute(&options.out)?, absolute(&slurm.program)?);
        let script = queue::script(&out)?;
        folder::replace(&script, SCRIPT.as_bytes())?;
        std::fs::create_dir_all(logs(&out)).map_err(Error::writing(&logs(&out)))?;

        let mut arrays = Vec::<Array>::new();
        for runs in parts {
            let offset = runs[0] / largest * largest;
            let throttle = options.jobs.map_or(String::new(), |jobs| format!("%{jobs}"));
            let mut sbatch = Command::new("sbatch");
            // A job that submits the sweep would pass its own number on.
            sbatch.env_remove("SLURM_CPUS_PER_TASK");
            if !request.sets_cpus {
                sbatch.arg(format!("--cpus-per-task={}", self.cores_per_run()));
            }
            if !request.sets_output {
                sbatch.arg(format!("--output={}", log_pattern(&logs(&out))));
            }
            // Twice, so that a last argument that lacks its value swallows nothing that matters.
            sbatch.arg("--parsable").args(&slurm.arguments).arg("--parsable");
            if let Some(Array { number, cluster }) = arrays.last().filter(|_| takes_turns) {
                let own = request.dependency.as_ref().map(|list| format!("{list},"));
                sbatch.arg(format!("--dependency={}afterany:{number}", own.unwrap_or_default()));
                sbatch.args(cluster.as_ref().map(|name| format!("--clusters={name}")));
            }
            sbatch.arg(format!("--array={}{throttle}", ranges(runs, offset)));
            sbatch.args([&script, &program, &out]).arg(offset.to_string());
            let submitted = queue::call(&mut sbatch).and_then(|printed| {
                // A site's own sbatch may print more around it.
                let array = printed.lines().rev().find_map(Array::parse);
                array.ok_or(Error::Input("sbatch submitted no job".into()))
            });
            // An sbatch that times out or is killed may still have queued the array.
            let submitted = submitted.or_else(|error| {
                let queued = queue::queued(&out, &arrays, &request.clusters).unwrap_or_default();
                queued.into_iter().find(|array| !arrays.contains(array)).ok_or(error)
            });
            match submitted {
                Ok(array) => arrays.push(array),
                Err(error) if arrays.is_empty() => return Err(error),
                Err(error) => {
                    return Err(Error::Failed(format!(
                        "{error}\nSome runs are queued ({}); once they end, the same command submits the rest",
                        queue::numbers(&arrays).join(", ")
                    )));
                }
            }
            queue::record(&out, &arrays)?;
        }
        Ok(arrays)
    }

    /// Gives the arrays that are still queued, which there are only if the wait was stopped.
    fn wait_for(&self, mut queued: Vec<Array>, options: &SweepOptions) -> Result<Vec<Array>> {
        let (began, mut failures, mut shown) = (Instant::now(), 0, None);
        while !options.is_stopped() {
            match queue::queued(&options.out, &queued, &[]) {
                Ok(left) if left.is_empty() => return Ok(left),
                Ok(left) => (queued, failures) = (left, 0),
                Err(_) if failures < MOST_FAILED_QUERIES => failures += 1,
                Err(error) => return Err(Error::Failed(format!("{error}\nThe jobs go on"))),
            }
            let counts @ [finished, failed, unfinished] = tally(&self.survey(&options.out).runs);
            if !options.quiet && shown.replace(counts) != Some(counts) {
                let ids = queue::numbers(&queued).join(", ");
                say(format_args!(
                    "Slurm {ids}: {finished} finished, {failed} failed, {unfinished} to go"
                ));
            }
            // Each query is work for the controller, so a long wait makes few.
            let pause =
                (began.elapsed() / 20).clamp(Duration::from_secs(1), Duration::from_secs(60));
            let until = Instant::now() + pause;
            while Instant::now() < until && !options.is_stopped() {
                std::thread::sleep(Duration::from_millis(50));
            }
        }
        Ok(queued)
    }
}

/// Trains or resumes the run at `index` of the plan in `out`.
pub(in crate::study) fn run_job(
    out: &Path,
    index: usize,
    cores: NonZeroUsize,
    stop: Arc<AtomicBool>,
    registry: &Registry,
) -> Result<Summary> {
    let missing = || {
        let out = out.display();
        Error::Input(format!(
            "{out} has no sweep with a run {index}; is it on a shared file system?"
        ))
    };
    let plan = Plan::load(out)?.ok_or_else(missing)?;
    let run = plan.runs().nth(index).ok_or_else(missing)?;
    let mut experiment =
        Experiment::parse(&plan.configurations[run.configuration].experiment, registry)?;
    experiment.seed = run.seed;
    experiment.cores = Some(cores.get());
    say(format_args!("Training {}", run.name));
    let options = RunOptions::default().out(out.join(run.name)).resume(true);
    train(&experiment, &options.registry(registry).stop_when(stop))
}

fn logs(out: &Path) -> PathBuf {
    plan::own_folder(out).join("logs")
}

/// In sbatch's file patterns `%` starts a symbol, and a backslash turns all symbols off; then the
/// jobs share one file.
fn log_pattern(folder: &Path) -> String {
    match folder.to_string_lossy() {
        folder if folder.contains('\\') => format!("{}/all.log", folder.replace('\\', r"\\")),
        folder => format!("{}/%A_%a.log", folder.replace('%', "%%")),
    }
}

/// Rising numbers less `offset`, as in `0-3,7`.
fn ranges(numbers: &[usize], offset: usize) -> String {
    let spans = numbers.chunk_by(|a, b| a + 1 == *b).map(|span| match span {
        [first, .., last] => format!("{}-{}", first - offset, last - offset),
        _ => (span[0] - offset).to_string(),
    });
    spans.collect::<Vec<_>>().join(",")
}
