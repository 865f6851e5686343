//! Runs `train` in a folder of its own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

/// Trains for a moment, with a batch that is cut into several pieces.
pub const SHORT: &str = "Experiment(
    env: CartPole,
    steps: 600,
    agent: Dqn(
        network: [Linear(20), Relu, Linear(12), Tanh],
        optimizer: Adam(lr: 0.005),
        gamma: 1.0,
        batch_size: 150,
        learning_starts: 200,
        target: Copy(every: 100),
        double: true,
    ),
    evaluation: (every: AtEnd, episodes: 2),
)
";

pub const SHORT_PPO: &str = "(env: Pendulum, steps: 600, num_envs: 5, evaluation: (every: AtEnd, episodes: 2),
    agent: Ppo(network: [Linear(12), Tanh], optimizer: Adam(lr: 0.02), rollout_steps: 40, batch_size: 140, epochs: 3))";

pub const SHORT_SAC: &str =
    "(env: Pendulum, steps: 200, num_envs: 5, evaluation: (every: AtEnd, episodes: 2),
    agent: Sac(network: [Linear(12), Relu], optimizer: Adam(lr: 0.02), batch_size: 140))";

/// One of the binaries or, if `THORNDIKE_COMMANDS` names a folder, the command of that name in it,
/// which runs another platform's build.
fn program(binary: &str) -> Command {
    match std::env::var_os("THORNDIKE_COMMANDS") {
        Some(folder) => {
            Command::new(Path::new(&folder).join(Path::new(binary).file_name().unwrap()))
        }
        None => Command::new(binary),
    }
}

pub struct Sandbox(TempDir);

pub struct Finished {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    pub fn assert_success(&self) {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
    }

    #[track_caller]
    pub fn assert_refused(&self, expected: &str) {
        assert!(self.stderr.contains(expected), "expected {expected}\n{}", self.stderr);
        assert_eq!((self.status, self.stdout.as_str()), (Some(2), ""), "{expected}");
    }
}

impl Sandbox {
    /// Holds `text` as `e.ron`.
    pub fn with(text: impl AsRef<[u8]>) -> Self {
        let sandbox = Self(TempDir::new().unwrap());
        std::fs::write(sandbox.path("e.ron"), text).unwrap();
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = program(env!("CARGO_BIN_EXE_train"));
        command.current_dir(self.0.path()).args(arguments);
        command
    }

    /// For `e.ron` into `out`, with each of `settings` as a `--set`.
    pub fn command_with(&self, flags: &[&str], settings: &[&str]) -> Command {
        let mut command = self.command(&["e.ron", "--out", "out", "--quiet"]);
        command.args(flags).args(settings.iter().flat_map(|setting| ["--set", setting]));
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Finished {
        Finished::of(&mut self.command(arguments))
    }

    pub fn run_with(&self, settings: &[&str]) -> Finished {
        Finished::of(&mut self.command_with(&[], settings))
    }

    pub fn resume(&self, settings: &[&str]) -> Finished {
        Finished::of(&mut self.command_with(&["--resume"], settings))
    }

    pub fn thorndike(&self, arguments: &[&str]) -> Finished {
        let mut command = program(env!("CARGO_BIN_EXE_thorndike"));
        Finished::of(command.current_dir(self.0.path()).args(arguments))
    }

    /// Like [`Self::run_with`], and it must succeed.
    #[track_caller]
    pub fn train(self, settings: &[&str]) -> Self {
        let finished = self.run_with(settings);
        assert_eq!(finished.status, Some(0), "{settings:?}: {}", finished.stderr);
        self
    }

    pub fn text(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn weights(&self) -> Vec<u8> {
        std::fs::read(self.path("out/policy.safetensors")).unwrap()
    }

    /// FNV-1a over the policy's arrays, without the header that describes them.
    pub fn weights_hash(&self) -> u64 {
        let bytes = self.weights();
        let arrays = &bytes[8 + u64::from_le_bytes(bytes[..8].try_into().unwrap()) as usize..];
        arrays.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        })
    }

    pub fn summary(&self) -> Value {
        serde_json::from_str(&self.text("out/summary.json")).unwrap()
    }

    /// The names in `out/checkpoints`, in order.
    pub fn checkpoints(&self) -> Vec<String> {
        let entries = self.path("out/checkpoints").read_dir().into_iter().flatten().flatten();
        let mut names: Vec<_> =
            entries.map(|entry| entry.file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Both policies, the table and the summary, without their timings.
    pub fn results(&self) -> (Vec<u8>, Vec<u8>, String) {
        let mut summary = self.summary();
        summary.as_object_mut().unwrap().retain(|key, _| !key.contains("second"));
        let best = std::fs::read(self.path("out/best.safetensors")).unwrap();
        (self.weights(), best, format!("{}{summary}", self.untimed_table()))
    }

    /// `metrics.csv`, with the values of its timings left out.
    pub fn untimed_table(&self) -> String {
        let untimed = |line: &str| match line.rsplit_once(',') {
            Some((point, _)) if point.ends_with("/SPS") || point.contains(",time/") => {
                format!("{point}\n")
            }
            _ => format!("{line}\n"),
        };
        self.text("out/metrics.csv").lines().map(untimed).collect()
    }

    /// The steps and values of one tag in `metrics.csv`.
    pub fn curve(&self, tag: &str) -> Vec<(u64, f64)> {
        let rows = csv::Reader::from_path(self.path("out/metrics.csv")).unwrap().into_deserialize();
        let rows = rows.map(|row: csv::Result<(u64, String, f64)>| row.unwrap());
        rows.filter(|row| row.1 == tag).map(|(step, _, value)| (step, value)).collect()
    }
}

/// The policy file that `text` trains with these settings.
#[track_caller]
pub fn weights(text: impl AsRef<[u8]>, settings: &[&str]) -> Vec<u8> {
    Sandbox::with(text).train(settings).weights()
}

/// Every file under `folder` but its lock, by its path from there.
pub fn contents(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in folder.read_dir().unwrap().map(Result::unwrap) {
        let (name, path) = (entry.file_name().into_string().unwrap(), entry.path());
        if path.is_dir() {
            let inner = contents(&path).into_iter();
            files.extend(inner.map(|(inner, bytes)| (format!("{name}/{inner}"), bytes)));
        } else if !name.ends_with("lock") {
            files.insert(name, std::fs::read(path).unwrap());
        }
    }
    files
}
