//! Adds an agent, an env, a wrapper and a layer, and trains them with the standard command line:
//!
//! ```sh
//! cargo run --example extend -- experiments/examples/extend/corridor.ron
//! ```

mod a2c;
mod corridor;
mod leaky_relu;
#[cfg(test)]
#[allow(deprecated, reason = "it names everything that was released")]
mod released;
#[cfg(test)]
mod released_0_2;
mod sensor_noise;

use thorndike::Registry;

fn registry() -> Registry {
    Registry::standard()
        .agent::<a2c::A2c>()
        .env::<corridor::Corridor>()
        .wrapper::<sensor_noise::SensorNoise>()
        .layer::<leaky_relu::LeakyRelu>()
}

fn main() -> std::process::ExitCode {
    thorndike::train_main(&registry())
}

#[cfg(test)]
mod tests {
    use thorndike::agents::{TrainerSettings, check_agent};
    use thorndike::envs::{EnvConfig, VecEnv, check_env};
    use thorndike::{Experiment, RunOptions, load_policy, train};

    use super::*;

    const EXPERIMENT: &str = include_str!("corridor.ron");

    #[test]
    fn the_env_passes_the_checker() {
        assert_eq!(check_env(corridor::Corridor::default()), [""; 0]);
    }

    #[test]
    fn the_agent_passes_the_checker() {
        let envs = VecEnv::builder(|| corridor::Corridor::default().build()).num_envs(2);
        let settings = TrainerSettings::new(300);
        assert_eq!(check_agent(a2c::A2c::default(), &envs, &settings, &registry()), [""; 0]);
    }

    #[test]
    fn the_agent_learns_the_shortest_way_and_its_run_is_like_any_other() {
        let folder = tempfile::tempdir().unwrap();
        let experiment = Experiment::parse(EXPERIMENT, &registry()).unwrap();
        let summary =
            train(&experiment, &RunOptions::default().out(folder.path()).quiet(true)).unwrap();
        assert_eq!(summary.return_mean, Some(-7.0));

        let read = |name| std::fs::read_to_string(folder.path().join(name)).unwrap();
        assert!(
            ["losses/value_loss", "env/bumps", "charts/episodic_return"]
                .iter()
                .all(|tag| read("metrics.csv").contains(tag))
        );
        assert!(read("experiment.ron").contains("LeakyRelu(slope: 0.1)"));
        let policy = folder.path().join("policy.safetensors");
        assert!(load_policy(&policy, &registry()).is_ok());
        assert!(
            load_policy(&policy, &Registry::standard())
                .unwrap_err()
                .to_string()
                .contains("unknown name `LeakyRelu`")
        );
    }

    #[test]
    fn its_settings_are_checked_like_any_other() {
        let error =
            Experiment::parse(&EXPERIMENT.replace("length:", "lenght:"), &registry()).unwrap_err();
        assert!(
            error.to_string().contains("env: unknown field `lenght`; did you mean `length`?"),
            "{error}"
        );
    }
}
