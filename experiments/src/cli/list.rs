//! `thorndike list`.

use thorndike_agents::network::LayerConfig;
use thorndike_agents::{AgentConfig, Registry};
use thorndike_envs::EnvConfig;
use thorndike_envs::wrappers::WrapperConfig;

use super::print;
use crate::bundled::BUNDLED;
use crate::error::Result;

pub(super) fn run(registry: &Registry) -> Result<u8> {
    let width = BUNDLED.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    let experiments =
        BUNDLED.iter().map(|(name, text)| format!("\n  {name:width$}  {}", about(text)));
    let kinds = [
        ("Envs", registry.names::<dyn EnvConfig>()),
        ("Wrappers", registry.names::<dyn WrapperConfig>()),
        ("Agents", registry.names::<dyn AgentConfig>()),
        ("Layers", registry.names::<dyn LayerConfig>()),
    ];
    let kinds = kinds.map(|(kind, names)| format!("\n\n{kind}:\n  {}", names.join(", ")));
    print(format_args!(
        "Experiments:{}{}\n\n`thorndike check` shows the settings of any of them, as in \
         `thorndike check dqn --set env=Taxi`.",
        experiments.collect::<String>(),
        kinds.concat()
    ))
}

/// The first sentence of a file's opening comment.
fn about(text: &str) -> String {
    let comment =
        text.lines().map_while(|line| line.strip_prefix("// ")).collect::<Vec<_>>().join(" ");
    comment.split(". ").next().unwrap_or_default().trim_end_matches('.').to_owned()
}
