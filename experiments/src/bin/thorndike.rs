//! The `thorndike` command.

fn main() -> std::process::ExitCode {
    thorndike::thorndike_main(&thorndike::Registry::standard())
}
