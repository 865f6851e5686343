//! Runs `thorndike` in a folder of its own.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub const SHORT: &str = "Experiment(
    env: CartPole,
    steps: 300,
    agent: Dqn(network: [Linear(8), Tanh], batch_size: 8, learning_starts: 100, target: Copy(every: 50)),
    evaluation: (every: Steps(100), episodes: 2),
)
";

pub struct Sandbox(TempDir);

pub struct Finished {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn refused(&self, expected: &str) {
        assert!(self.stderr.contains(expected), "wanted {expected}, got {}", self.stderr);
        assert_eq!((self.status, self.stdout.as_str()), (Some(2), ""), "{}", self.stderr);
    }
}

impl Sandbox {
    /// Holds [`SHORT`] as `e.ron`.
    pub fn new() -> Self {
        let sandbox = Self(TempDir::new().unwrap());
        sandbox.write("e.ron", SHORT);
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_thorndike"));
        command.current_dir(self.0.path()).args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Finished {
        finish(&mut self.command(arguments))
    }

    /// Writes `s.ron`, a sweep of `e.ron` with these fields.
    pub fn plan(&self, fields: &str) {
        self.write("s.ron", format!("Sweep(experiment: \"e.ron\",\n{fields})"));
    }

    /// Runs that sweep into `out`.
    pub fn sweep(&self, fields: &str, arguments: &[&str]) -> Finished {
        self.plan(fields);
        self.run(&[&["sweep", "s.ron", "--out", "out"], arguments].concat())
    }

    /// What `out/*` would list.
    pub fn runs(&self) -> Vec<String> {
        let entries = fs::read_dir(self.path("out")).unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<_> = names.filter(|name| !name.starts_with('.')).collect();
        names.sort();
        names
    }

    pub fn weights(&self, run: &str) -> Vec<u8> {
        fs::read(self.path(run).join("policy.safetensors")).unwrap()
    }

    pub fn compare(&self, folders: &[&str]) -> Value {
        serde_json::from_str(&self.run(&[&["compare", "--json"], folders].concat()).ok().stdout)
            .unwrap()
    }
}

pub fn finish(command: &mut Command) -> Finished {
    let output = command.output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Finished { status: output.status.code(), stdout, stderr }
}

/// One field of each group of a comparison.
pub fn column(comparison: &Value, pointer: &str) -> Value {
    let groups = comparison["groups"].as_array().unwrap().iter();
    groups.map(|group| group.pointer(pointer).cloned().unwrap_or_default()).collect()
}
