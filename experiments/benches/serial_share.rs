//! How much of a run only one thread can do: `cargo bench --bench serial_share`. It needs two idle
//! cores. The share bounds what more cores can gain, by Amdahl's law.

use std::error::Error;
use std::path::Path;
use std::time::Instant;

use thorndike::engine::time_in_parallel;
use thorndike::{Experiment, Registry, Run, RunOptions};

const ROUNDS: usize = 5;
const WIDE: (&str, &str) = ("agent.network", "[Linear(256), Relu, Linear(256), Relu]");

/// The seconds of a run's iterations, and those outside the work that threads share.
fn seconds(experiment: &Experiment) -> Result<[f64; 2], Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let mut run = Run::open(experiment, &RunOptions::default().out(folder.path()).quiet(true))?;
    let (began, shared_before) = (Instant::now(), time_in_parallel());
    let mut times = [0.0; 2];
    // The last advance also writes the run's files.
    while run.advance()?.is_some_and(|advance| !advance.is_last) {
        let all = began.elapsed();
        times = [all, all - (time_in_parallel() - shared_before)].map(|time| time.as_secs_f64());
    }
    Ok(times)
}

fn main() -> Result<(), Box<dyn Error>> {
    let registry = Registry::standard();
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../benchmarks/experiments");
    let cases: [(&str, &[(&str, &str)]); 4] = [
        ("ppo-cartpole", &[("steps", "100000")]),
        ("ppo-wide", &[("steps", "300000")]),
        ("ppo-wide", &[("steps", "70000"), WIDE, ("agent.batch_size", "8192")]),
        ("sac-pendulum", &[("steps", "130"), WIDE, ("agent.batch_size", "2048")]),
    ];
    println!("| Workload | Changed | Serial share |\n|---|---|---:|");
    for (workload, settings) in cases {
        let text = std::fs::read_to_string(folder.join(format!("{workload}.ron")))?;
        let mut experiment = Experiment::parse(&text, &registry)?;
        for (path, value) in settings.iter().chain(&[("evaluation", "(every: Never)")]) {
            experiment.set(path, value, &registry)?;
        }
        let mut shares = Vec::new();
        for _ in 0..ROUNDS {
            experiment.set("threads", "1", &registry)?;
            let [alone, _] = seconds(&experiment)?;
            experiment.set("threads", "2", &registry)?;
            shares.push(seconds(&experiment)?[1] / alone);
        }
        shares.sort_by(f64::total_cmp);
        let changed: Vec<_> =
            settings[1..].iter().map(|it| format!("`{}={}`", it.0, it.1)).collect();
        println!("| {workload} | {} | {:.1}% |", changed.join(", "), 100.0 * shares[ROUNDS / 2]);
    }
    Ok(())
}
