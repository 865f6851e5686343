//! Signals, and terminals and pipes that close.
#![cfg(unix)]

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use crate::resume::{signal, started};
use crate::sandbox::{SHORT, Sandbox};

/// Longer than the time within which two signals are one request.
const LATER: Duration = Duration::from_millis(2300);

fn is_running_after(child: &mut Child, pause: Duration) -> bool {
    std::thread::sleep(pause);
    child.try_wait().unwrap().is_none()
}

/// The exit status. A process that does not end is killed, and has none.
fn exit_status(child: &mut Child) -> Option<i32> {
    let deadline = Instant::now() + Duration::from_secs(60);
    while is_running_after(child, Duration::from_millis(5)) && Instant::now() < deadline {}
    child.kill().unwrap();
    let status = child.wait().unwrap();
    assert!(status.signal().is_none() || Instant::now() >= deadline, "{status}");
    status.code()
}

#[test]
fn a_signal_soon_after_the_first_waits_for_the_iteration_and_a_later_one_does_not() {
    let sandbox = Sandbox::with(SHORT);
    let endless = ["agent=Ppo(rollout_steps: 4096, epochs: 1e6)"];
    let mut child = started(sandbox.command_with(&[], &endless));
    signal(&child, "TERM");
    assert!(is_running_after(&mut child, Duration::from_millis(50)));
    signal(&child, "TERM");
    assert!(is_running_after(&mut child, LATER));
    signal(&child, "TERM");
    assert_eq!((exit_status(&mut child), sandbox.checkpoints()), (Some(143), Vec::new()));
}

#[test]
fn a_later_signal_lets_a_checkpoint_be_written() {
    // Over 20 MB of weights, so that a save lasts long enough to be caught.
    let large =
        ["steps=1e9", "agent.learning_starts=1e8", "agent.network=[Linear(1200), Linear(1200)]"];
    let was_caught = (0..5).any(|_| {
        let sandbox = Sandbox::with(SHORT);
        let is_saving = || sandbox.checkpoints().iter().any(|name| name.ends_with(".partial"));
        let mut child = started(sandbox.command_with(&[], &large));
        signal(&child, "TERM");
        while !is_saving() && is_running_after(&mut child, Duration::from_micros(100)) {}
        if child.try_wait().unwrap().is_some() {
            return false;
        }
        signal(&child, "STOP");
        assert!(is_running_after(&mut child, LATER) || !is_saving());
        let was_caught = is_saving();
        if child.try_wait().unwrap().is_none() {
            signal(&child, "TERM");
            signal(&child, "CONT");
        }
        assert_eq!((exit_status(&mut child), sandbox.checkpoints().len()), (Some(143), 1));
        assert!(!is_saving());
        was_caught
    });
    assert!(was_caught, "no signal fell on a save");
}

/// An endless run whose signals GNU `env` sets up, whatever those of the tests are.
#[cfg(target_os = "linux")]
fn endless(sandbox: &Sandbox, ignored: &str) -> Child {
    let train = sandbox.command(&["e.ron", "--out", "out", "--set", "steps=1e12"]);
    let mut command = Command::new("env");
    command.arg("--default-signal");
    command.args((!ignored.is_empty()).then(|| format!("--ignore-signal={ignored}")));
    command.arg(train.get_program()).args(train.get_args()).current_dir(sandbox.path(""));
    started(command)
}

#[cfg(target_os = "linux")]
#[test]
fn a_hang_up_or_a_schedulers_warning_leaves_a_checkpoint_though_nothing_can_be_printed() {
    for (name, status) in [("HUP", 129), ("USR1", 138), ("USR2", 140), ("XCPU", 152)] {
        let sandbox = Sandbox::with(SHORT);
        let mut child = endless(&sandbox, "");
        drop((child.stdout.take(), child.stderr.take()));
        signal(&child, name);
        assert_eq!((exit_status(&mut child), sandbox.checkpoints().len()), (Some(status), 1));
        assert_eq!(sandbox.summary()["status"], "interrupted");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn an_ignored_signal_stays_ignored_but_for_ctrl_c_in_a_background_job() {
    for (ignored, stopping, status) in
        [("HUP", "TERM", 143), ("TERM", "USR1", 138), ("INT", "HUP", 129), ("QUIT,INT", "INT", 130)]
    {
        let sandbox = Sandbox::with(SHORT);
        let mut child = endless(&sandbox, ignored);
        signal(&child, ignored.split(',').next().unwrap());
        assert!(is_running_after(&mut child, Duration::from_millis(100)));
        signal(&child, stopping);
        assert_eq!((exit_status(&mut child), sandbox.checkpoints().len()), (Some(status), 1));
    }
}

#[test]
fn no_command_fails_because_its_reader_has_gone() {
    let sandbox = Sandbox::with(SHORT);
    std::fs::write(sandbox.path("s.ron"), r#"Sweep(experiment: "e.ron")"#).unwrap();
    for arguments in [
        "train e.ron --out out",
        "check e.ron",
        "eval out --gif out.gif",
        "export out --onnx out.onnx",
        "sweep s.ron --out swept",
        "compare out swept --json",
        "list",
        "--help",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = Command::new(env!("CARGO_BIN_EXE_thorndike"));
        command.args(arguments.split(' ')).current_dir(sandbox.path(""));
        let status = command.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
        assert_eq!(status.code(), Some(0), "{arguments}");
    }
}
