//! A sweep as Slurm job arrays, with a job for each run. Slurm does all scheduling and retrying.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use thorndike_agents::Registry;

use super::queue::{self, Arrays};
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
exec "$1" sweep-job "$2" "$(($3 + SLURM_ARRAY_TASK_ID))" "${SLURM_CPUS_PER_TASK:-1}"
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

    fn check(&self) -> Result<()> {
        for argument in self.arguments.iter().map(|argument| argument.to_string_lossy()) {
            let advice = match argument.split('=').next().unwrap_or("") {
                "--wait" | "-W" => "give --wait before the `--`",
                "--quiet" | "-Q" => "the sweep reads the job's id from what sbatch prints",
                "--wrap" => "the sweep writes the job script",
                name if name == "--array" || name.starts_with("-a") => {
                    "the sweep chooses the array; --jobs limits how many run at a time"
                }
                _ => continue,
            };
            return Err(Error::Input(format!("cannot pass {argument} to sbatch: {advice}")));
        }
        if !self.program.is_file() {
            return Err(Error::Input(format!(
                "the program {} is not a file",
                self.program.display()
            )));
        }
        queue::call(Command::new("sbatch").arg("--version")).map(drop)
    }
}

impl Sweep {
    /// Submits the runs that have not finished to Slurm. The sweep's folder and the program must
    /// have the same paths on every node.
    pub fn submit(&self, options: &SweepOptions, slurm: &Slurm) -> Result<SweepReport> {
        // A login node need not have the GPUs that the jobs will.
        let mut report =
            self.check_as(options, |experiment| experiment.device = Device::Cpu)?.report;
        slurm.check()?;
        if options.is_stopped() {
            return Ok(report);
        }
        let (out, largest) = (&options.out, queue::largest_array()?);
        let lock = plan::lock(out)?;
        let mut arrays = Arrays::load(out)?;
        let (queued, plan) = (arrays.queued()?, self.plan());
        if queued.is_empty() {
            plan.save(out)?;
            // The last jobs may have ended since the check.
            report = self.survey(out)?;
            arrays = self.submit_arrays(&report.pending(), largest, options, slurm)?;
        } else if !slurm.wait || Plan::load(out)? != Some(plan) {
            queue::refuse_queued(out, &queued)?;
        }
        drop(lock);

        report.queued = arrays.numbers();
        if report.queued.is_empty() {
            return Ok(report);
        }
        report.slurm_logs = Some(logs(out));
        if slurm.wait {
            report.queued = self.wait_for(&arrays, options)?;
            report.runs = self.survey(out)?.runs;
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
    ) -> Result<Arrays> {
        let absolute = |path: &Path| std::path::absolute(path).map_err(Error::writing(path));
        let (out, program) = (absolute(&options.out)?, absolute(&slurm.program)?);
        let script = plan::own_folder(&out).join("job.sh");
        folder::replace(&script, SCRIPT.as_bytes())?;
        std::fs::create_dir_all(logs(&out)).map_err(Error::writing(&logs(&out)))?;

        let mut arrays = Arrays::none(&out);
        for runs in pending.chunk_by(|a, b| a / largest == b / largest) {
            let offset = runs[0] / largest * largest;
            let throttle = options.jobs.map_or(String::new(), |jobs| format!("%{jobs}"));
            let mut sbatch = Command::new("sbatch");
            sbatch.arg(format!("--cpus-per-task={}", self.cores_per_run()));
            sbatch.arg(format!("--output={}", log_pattern(&logs(&out))));
            // Twice, so that a last argument that lacks its value swallows nothing that matters.
            sbatch.arg("--parsable").args(&slurm.arguments).arg("--parsable");
            // A throttle holds within one array, so with one the arrays take turns.
            let earlier = arrays.numbers();
            let previous = earlier.last().filter(|_| options.jobs.is_some());
            sbatch.args(previous.map(|previous| format!("--dependency=afterany:{previous}")));
            sbatch.arg(format!("--array={}{throttle}", ranges(runs, offset)));
            sbatch.args([&script, &program, &out]).arg(offset.to_string());
            let id = queue::call(&mut sbatch).and_then(|printed| {
                // A site's own sbatch may print more before it.
                let id =
                    printed.lines().rfind(|line| line.starts_with(|c: char| c.is_ascii_digit()));
                id.map(str::to_owned).ok_or(Error::Input("sbatch submitted no job".into()))
            });
            match id {
                Ok(id) => arrays.add(id.trim())?,
                Err(error) if earlier.is_empty() => return Err(error),
                Err(error) => {
                    return Err(Error::Failed(format!(
                        "{error}\nSome runs are queued ({}); once they end, the same command submits the rest",
                        earlier.join(", ")
                    )));
                }
            }
        }
        Ok(arrays)
    }

    /// Gives the arrays that are still queued, which there are only if the wait was stopped.
    fn wait_for(&self, arrays: &Arrays, options: &SweepOptions) -> Result<Vec<String>> {
        let (began, mut failures, mut shown) = (Instant::now(), 0, None);
        let mut queued = arrays.numbers();
        while !options.is_stopped() {
            match arrays.queued() {
                Ok(left) if left.is_empty() => return Ok(left),
                Ok(left) => (queued, failures) = (left, 0),
                Err(_) if failures < MOST_FAILED_QUERIES => failures += 1,
                Err(error) => return Err(Error::Failed(format!("{error}\nThe jobs go on"))),
            }
            let counts @ [finished, failed, unfinished] = tally(&self.survey(&options.out)?.runs);
            if !options.quiet && shown.replace(counts) != Some(counts) {
                let ids = queued.join(", ");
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
