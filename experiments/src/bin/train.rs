//! The `train` command.

fn main() -> std::process::ExitCode {
    thorndike::train_main(&thorndike::Registry::standard())
}
