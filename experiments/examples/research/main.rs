//! Three methods from papers, on the public interface alone: an agent, an extra reward and an extra
//! loss. They train with the standard command line:
//!
//! ```sh
//! cargo run --example research -- experiments/examples/research/cross-q.ron
//! cargo run --example research -- experiments/examples/research/rnd.ron
//! ```

mod cross_q;
mod rnd;
mod smoothness;
#[cfg(test)]
mod tests;

use thorndike::Registry;

fn registry() -> Registry {
    Registry::standard()
        .agent::<cross_q::CrossQ>()
        .extra_reward::<rnd::Rnd>()
        .extra_loss::<smoothness::Smoothness>()
}

fn main() -> std::process::ExitCode {
    thorndike::train_main(&registry())
}
