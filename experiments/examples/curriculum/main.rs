//! Trains in a loop of its own, which makes the env harder whenever an evaluation has solved it:
//!
//! ```sh
//! cargo run --example curriculum
//! ```

mod lock;
mod promotion;

use thorndike::{Error, Experiment, Registry, RunOptions};

fn experiment() -> Result<Experiment, Error> {
    let text = "(env: Lock, steps: 40_000, evaluation: (every: Steps(250), episodes: 1),
        agent: Dqn(network: [], epsilon: 0.1, learning_starts: 50, train_every: 1, gamma: 0.95,
                   batch_size: 32, target: Copy(every: 50), optimizer: Adam(lr: 0.01)))";
    Experiment::parse(text, &Registry::standard().env::<lock::Lock>())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let summary = promotion::train(&experiment()?, &RunOptions::default())?;
    println!("Stopped after {} steps, in {}", summary.steps, summary.folder.display());
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    use thorndike::{Status, StoppedBy, Summary};

    use super::*;

    fn options(folder: &Path) -> RunOptions {
        RunOptions::default().out(folder).resume(true).quiet(true)
    }

    fn train_until(folder: &Path, pause_at: u64) -> Summary {
        let stop = Arc::new(AtomicBool::new(false));
        let options = options(folder).stop_when(stop.clone());
        let options = options.on_progress(move |steps| stop.store(steps >= pause_at, Relaxed));
        promotion::train(&experiment().unwrap(), &options).unwrap()
    }

    #[test]
    fn it_opens_a_lock_that_plain_training_cannot() {
        let [taught, plain] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        assert_eq!(train_until(taught.path(), u64::MAX).stopped_by, Some(StoppedBy::Caller));

        let mut hardest = experiment().unwrap();
        hardest.set("parameters.digits", lock::DIGITS, &Registry::standard()).unwrap();
        let summary = thorndike::train(&hardest, &options(plain.path())).unwrap();
        assert_eq!(summary.evaluation["success_rate"], 0.0);
    }

    #[test]
    fn it_resumes_to_the_same_weights_and_levels() {
        let [whole, broken] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        train_until(whole.path(), u64::MAX);
        for pause_at in [500, 1234, 2000] {
            assert_eq!(train_until(broken.path(), pause_at).status, Status::Interrupted);
        }
        train_until(broken.path(), u64::MAX);
        let [whole, broken] = [whole, broken].map(|folder| {
            let table = std::fs::read_to_string(folder.path().join("metrics.csv")).unwrap();
            let levels = table.lines().filter(|row| row.contains("curriculum/")).map(String::from);
            let weights = std::fs::read(folder.path().join("policy.safetensors")).unwrap();
            (Vec::from_iter(levels), weights)
        });
        assert!(whole == broken && whole.0.len() == lock::DIGITS as usize);
    }
}
