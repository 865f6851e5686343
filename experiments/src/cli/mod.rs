//! The command lines. They are here, and not in the binaries, so that a user's `main` can run
//! them with a registry of its own.

mod check;
mod choice;
mod list;
mod matchup;
mod signals;
mod train;
mod trained;

pub(crate) use signals::Signals;

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{ErrorKind, Write, stdout};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::OnceLock;

use clap::{CommandFactory, Parser};
use clap_complete::Shell;
use thorndike_agents::Registry;

use crate::error::{Error, Result};
use crate::progress::say;
use crate::{machine, study};

const EXAMPLES: &str = "Examples:
  thorndike train dqn --out runs/first
  thorndike eval runs/first --gif cartpole.gif
  thorndike export runs/first --onnx policy.onnx
  thorndike sweep sweep.ron --out runs/sweep
  thorndike compare runs/sweep --plot curves.svg";

const COMPLETION_EXAMPLES: &str = "Examples:
  source <(thorndike completions bash)
  thorndike completions fish > ~/.config/fish/completions/thorndike.fish";

/// A fast, reproducible reinforcement-learning trainer
#[derive(Debug, Parser)]
#[command(name = "thorndike", version, after_help = EXAMPLES)]
enum Thorndike {
    Train(train::Train),
    Check(check::Check),
    Eval(trained::Eval),
    Export(trained::Export),
    #[command(flatten)]
    Study(study::Command),
    /// Lists the bundled experiments, and the envs, wrappers, agents and layers that a file may name
    List,
    /// Prints a script that completes these commands in a shell
    #[command(after_help = COMPLETION_EXAMPLES)]
    Completions {
        /// The shell to write it for
        shell: Shell,
    },
}

/// Runs the `train` command on this process's arguments.
pub fn train_main(registry: &Registry) -> ExitCode {
    machine::fit_allocator_to_limit();
    exit_status(train::Train::parse().run(None, registry)).into()
}

/// Runs the `thorndike` command on this process's arguments.
pub fn thorndike_main(registry: &Registry) -> ExitCode {
    run(Thorndike::parse(), registry).into()
}

/// [`thorndike_main`] inside another program, such as an interpreter. Gives the exit status.
///
/// The first argument is the path of a program that runs this same command, for Slurm's jobs to call.
#[doc(hidden)]
pub fn thorndike_main_with(registry: &Registry, arguments: Vec<OsString>) -> u8 {
    if let Some(program) = arguments.first() {
        HOSTED_PROGRAM.get_or_init(|| program.into());
    }
    run(Thorndike::parse_from(arguments), registry)
}

static HOSTED_PROGRAM: OnceLock<PathBuf> = OnceLock::new();

/// This program as the user named it, for a command that they can repeat.
pub(crate) fn program_word() -> String {
    let own = || std::env::args_os().next().unwrap_or_default().into();
    shell_word(&HOSTED_PROGRAM.get().cloned().unwrap_or_else(own))
}

/// This program, from any folder.
pub(crate) fn program_path() -> std::io::Result<PathBuf> {
    HOSTED_PROGRAM.get().map_or_else(std::env::current_exe, std::path::absolute)
}

fn run(command: Thorndike, registry: &Registry) -> u8 {
    machine::fit_allocator_to_limit();
    exit_status(match command {
        Thorndike::Train(train) => train.run(Some("train"), registry),
        Thorndike::Check(check) => check.run(registry),
        Thorndike::Study(command) => command.run(registry),
        Thorndike::Eval(eval) => eval.run(registry),
        Thorndike::Export(export) => export.run(registry),
        Thorndike::List => list::run(registry),
        Thorndike::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Thorndike::command(), "thorndike", &mut script);
            print(String::from_utf8_lossy(&script))
        }
    })
}

fn exit_status(result: Result<u8>) -> u8 {
    result.unwrap_or_else(|error| {
        say(format_args!("error: {error}"));
        error.exit_status()
    })
}

/// Writes a command's result to stdout. A reader that has seen enough, as `head` has, is no error.
pub(crate) fn print(result: impl Display) -> Result<u8> {
    match writeln!(stdout(), "{result}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::Failed(format!("cannot write the result: {error}")))
        }
        _ => Ok(0),
    }
}

/// A path as one word for a shell, which no program takes for an option.
pub(crate) fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    let text = if text.starts_with('-') { format!("./{text}") } else { text.into_owned() };
    if cfg!(windows) {
        // What both cmd and PowerShell take. A path there cannot hold a double quote.
        let is_plain = text.chars().all(|c| c.is_alphanumeric() || r"\/:._-".contains(c));
        return if is_plain { text } else { format!("\"{text}\"") };
    }
    shlex::try_quote(&text).unwrap_or_default().into_owned()
}
