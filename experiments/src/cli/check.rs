//! `thorndike check`.

use indicatif::{DecimalBytes, HumanCount};
use thorndike_agents::{NetworkSummary, Plan, Registry};

use super::choice::Choice;
use super::print;
use crate::error::Result;
use crate::progress::say;

const EXAMPLES: &str = "Examples:
  thorndike check experiments/ppo.ron
  thorndike check dqn --set env=Acrobot > acrobot.ron";

/// Validates an experiment, and prints it with every default, its layers and its memory
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Check {
    #[command(flatten)]
    choice: Choice,
}

impl Check {
    /// The report is in comments, so the output is itself an experiment file.
    pub fn run(&self, registry: &Registry) -> Result<u8> {
        let (resolved, trainer) = self.choice.with(registry, |experiment| {
            Ok((experiment.to_ron()?, experiment.trainer(registry)?))
        })?;
        trainer.warnings().iter().for_each(|warning| say(format_args!("warning: {warning}")));
        let report = report(trainer.plan()).join("\n");
        let comments = report.lines().map(|line| format!("\n// {line}").trim_end().to_owned());
        print(resolved + &comments.collect::<String>())
    }
}

fn report(plan: &Plan) -> Vec<String> {
    let mut lines =
        vec![format!("Observations: {}", plan.observations), format!("Actions: {}", plan.actions)];
    for (number, NetworkSummary { field, layers, .. }) in plan.networks.iter().enumerate() {
        let parameters = HumanCount(layers.iter().map(|layer| layer.parameters as u64).sum());
        lines
            .push(format!("\nNetwork {}, from agent.{field}: {parameters} parameters", number + 1));
        lines.extend(layers.iter().map(|layer| {
            let count = match layer.parameters {
                0 => String::new(),
                count => HumanCount(count as u64).to_string(),
            };
            let (shape, parts) = (format!("{:?}", layer.shape), layer.parts.join(", "));
            format!("  {:<12} {shape:<16} {count:>12}  {parts}", layer.name)
        }));
    }
    let [total, buffer, finals, certain] =
        [plan.total_bytes, plan.buffer_bytes, plan.final_observation_bytes, plan.certain_bytes]
            .map(DecimalBytes);
    let limit = crate::machine::memory_limit()
        .map(|limit| format!("; {} {}", limit.source, DecimalBytes(limit.bytes)))
        .unwrap_or_default();
    lines.push(format!("\nMemory: up to {total}, of which {buffer} is transitions{limit}"));
    lines.push(format!(
        "  {certain} is certain, and {finals} is needed only if every step is truncated"
    ));
    lines
}
