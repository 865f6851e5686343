//! The command lines. They are here, and not in the binaries, so that a user's `main` can run
//! them with a registry of its own.

mod check;
mod choice;
mod signals;
mod train;

pub(crate) use signals::Signals;

use std::fmt::Display;
use std::io::{ErrorKind, Write, stdout};
use std::process::ExitCode;

use clap::Parser;
use thorndike_agents::Registry;

use crate::error::{Error, Result};
use crate::progress::say;
use crate::study;

/// A fast, reproducible reinforcement-learning trainer.
#[derive(Debug, Parser)]
#[command(name = "thorndike", version)]
enum Thorndike {
    Train(train::Train),
    Check(check::Check),
    #[command(flatten)]
    Study(study::Command),
}

/// Runs the `train` command on this process's arguments.
pub fn train_main(registry: &Registry) -> ExitCode {
    exit_code(train::Train::parse().run(None, registry))
}

/// Runs the `thorndike` command on this process's arguments.
pub fn thorndike_main(registry: &Registry) -> ExitCode {
    exit_code(match Thorndike::parse() {
        Thorndike::Train(train) => train.run(Some("train"), registry),
        Thorndike::Check(check) => check.run(registry),
        Thorndike::Study(command) => command.run(registry),
    })
}

fn exit_code(result: Result<u8>) -> ExitCode {
    ExitCode::from(result.unwrap_or_else(|error| {
        say(format_args!("error: {error}"));
        error.exit_status()
    }))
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
