//! Settings read back what they write, through JSON and plain RON.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use thorndike_agents::network::{
    BatchNorm, Conv, Dropout, Gru, Layer, LayerConfig, LayerSpec, Linear, MaxPool, Relu, Residual,
    Site,
};
use thorndike_agents::{Error, Registry, Schedule, Trainer, dqn::Dqn, ppo::Ppo, sac::Sac};
use thorndike_envs::{EnvConfig, VecEnv, native::CartPole, native::Pendulum};

use crate::probes::settings;

fn assert_round_trips<T: Serialize + DeserializeOwned>(value: &T) {
    let (json, ron) = (serde_json::to_string(value).unwrap(), ron::to_string(value).unwrap());
    let from_json: T =
        serde_json::from_str(&json).unwrap_or_else(|error| panic!("{json}: {error}"));
    let from_ron: T = ron::from_str(&ron).unwrap_or_else(|error| panic!("{ron}: {error}"));
    for read in [from_json, from_ron] {
        assert_eq!(ron::to_string(&read).unwrap(), ron);
    }
}

#[test]
fn agents_schedules_and_layers_round_trip() {
    assert_round_trips(&(Dqn::default(), Ppo::default(), Sac::default()));
    assert_round_trips(&[Schedule::Constant(0.1), 2.0.into(), Schedule::linear(1.0, 0.05, 0.5)]);
    let inner = vec![LayerSpec::new(Linear(3)), LayerSpec::new(Relu), LayerSpec::new(Dropout(0.1))];
    assert_round_trips(&[
        LayerSpec::new(Conv::new(2, 3)),
        LayerSpec::new(MaxPool::new(2)),
        LayerSpec::new(BatchNorm::default()),
        LayerSpec::new(Residual(inner)),
    ]);
}

#[test]
fn a_schedule_of_another_name_or_form_is_refused() {
    for json in [r#"{"Cosine": {"start": 1, "end": 0}}"#, r#"{"start": 1}"#, "[]", "\"Linear\""] {
        assert!(serde_json::from_str::<Schedule>(json).is_err(), "{json}");
    }
}

#[test]
fn a_policys_spec_round_trips() {
    let mut ppo = Ppo::default();
    ppo.network.push(LayerSpec::new(Gru(3)));
    // Some of CartPole's limits are infinite, which JSON has no number for.
    for envs in [
        VecEnv::builder(|| Pendulum::default().build()),
        VecEnv::builder(|| CartPole::default().build()),
    ] {
        let policy = Trainer::new(&envs, &ppo, &settings(10)).unwrap().policy().unwrap();
        assert_round_trips(&policy.spec());
    }
}

#[derive(Serialize, Deserialize)]
struct Own {}

impl LayerConfig for Own {
    fn build(&self, site: &mut Site<'_>) -> Result<Box<dyn Layer>, Error> {
        Relu.build(site)
    }
}

#[test]
fn a_registry_learns_the_types_within_some_settings() {
    let mut dqn = Dqn::default();
    dqn.network.push(LayerSpec::new(Residual(vec![LayerSpec::new(Own {})])));
    let json = serde_json::to_string(&dqn).unwrap();
    let refusal = serde_json::from_str::<Dqn>(&json).unwrap_err().to_string();
    assert!(refusal.contains("unknown name `Own`; allowed: `Linear`"), "{refusal}");
    Registry::standard().including(&dqn).reading(|| assert_round_trips(&dqn));
}
