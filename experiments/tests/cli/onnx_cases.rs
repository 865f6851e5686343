//! Exports each kind of policy, with its actions and other outputs on 1,000 observations, for
//! `python/test_onnx.py` to hold against onnxruntime and tract.

#[path = "../../examples/extend/leaky_relu.rs"]
mod leaky_relu;

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use thorndike::agents::{OnnxOptions, Output, Policy};
use thorndike::envs::game::RandomOpponents;
use thorndike::envs::{
    Batch, Context, Env, EnvConfig, EnvError, Layout, Leaf, Outcome, Rng, Row, SettingError, Space,
    VecEnv,
};
use thorndike::{Experiment, Registry, RunOptions, Trained, Which, train};

const ENVS: usize = 10;
const STEPS: usize = 100;

/// Random observations of every kind of space. `Mixed(true)` has two sizes of image.
#[derive(Clone, Serialize, Deserialize)]
pub struct Mixed(pub bool);

impl Mixed {
    fn map_shape(&self) -> [usize; 3] {
        if self.0 { [1, 2, 3] } else { [1, 7, 6] }
    }
}

impl EnvConfig for Mixed {
    fn build(&self) -> Result<Box<dyn Env>, SettingError> {
        Ok(Box::new(self.clone()))
    }
}

impl Env for Mixed {
    fn observation_space(&self) -> Space {
        Space::dict([
            ("kind", Space::Discrete(4)),
            ("camera", Space::Image([2, 7, 6])),
            ("legal", Space::Mask(7)),
            ("body", Space::dict([("place", Space::array(&[2, 2], 0.0, 2000.0))])),
            ("map", Space::Image(self.map_shape())),
            ("modes", Space::MultiDiscrete(vec![3, 2])),
        ])
    }

    fn action_space(&self) -> Space {
        Space::dict([
            ("gears", Space::MultiDiscrete(vec![3, 2])),
            (
                "push",
                Space::vector(
                    &[0.0, f32::NEG_INFINITY, -1.0],
                    &[10.0, f32::INFINITY, f32::INFINITY],
                ),
            ),
            ("pick", Space::Discrete(2)),
        ])
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        let mut rng = Rng::stream(context.rng().bits(), "", 0);
        let mut bytes = |len, below| (0..len).map(|_| rng.below(below) as u8).collect::<Vec<_>>();
        context.observe_part("camera", &bytes(84, 256))?;
        context.observe_part("map", &bytes(self.map_shape().iter().product(), 256))?;
        let pairs = bytes(2, 4).into_iter().flat_map(|draw| [draw != 0, draw != 1].map(u8::from));
        let legal: Vec<_> = bytes(2, 2).into_iter().chain([1]).chain(pairs).collect();
        context.observe_part("legal", &legal)?;
        context.observe_part("kind", &[rng.below(4) as u32])?;
        context.observe_part("modes", &[3, 2].map(|size| rng.below(size) as u32))?;
        context.observe_part("body.place", &[(); 4].map(|()| rng.uniform(999.9, 1000.1) as f32))
    }

    fn step(&mut self, _: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        self.reset(context)?;
        Ok(Outcome::new(context.rng().normal()).terminate_if(context.rng().chance(0.1)))
    }
}

/// Random boxes of one, two and three axes, with their channels first and last.
#[derive(Clone, Serialize, Deserialize)]
struct Boxes;

impl Boxes {
    const PARTS: [(&str, &[usize], bool); 6] = [
        ("speed", &[2], false),
        ("board", &[5, 4, 3], true),
        ("plane", &[5, 4], false),
        ("map", &[2, 3, 6], false),
        ("prices", &[7, 2], true),
        ("lidar", &[7], false),
    ];
}

impl EnvConfig for Boxes {
    fn build(&self) -> Result<Box<dyn Env>, SettingError> {
        Ok(Box::new(Self))
    }
}

impl Env for Boxes {
    fn observation_space(&self) -> Space {
        let boxes = Self::PARTS.map(|(name, shape, channels_last)| {
            let array = if channels_last { Space::array_channels_last } else { Space::array };
            (name, array(shape, -2.0, 3.0))
        });
        Space::dict([("kind", Space::Discrete(4))].into_iter().chain(boxes))
    }

    fn action_space(&self) -> Space {
        Space::array(&[3], -10.0, 10.0)
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        for (name, shape, _) in Self::PARTS {
            let values =
                (0..shape.iter().product()).map(|_| context.rng().uniform(-2.0, 3.0) as f32);
            let values: Vec<_> = values.collect();
            context.observe_part(name, &values)?;
        }
        let kind = context.rng().below(4) as u32;
        context.observe_part("kind", &[kind])
    }

    fn step(&mut self, _: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        self.reset(context)?;
        Ok(Outcome::new(context.rng().normal()).terminate_if(context.rng().chance(0.1)))
    }
}

const PPO: &str =
    "optimizer: Adam(lr: 1e-3), rollout_steps: 64, batch_size: 32, epochs: 2, max_grad_norm: None";
const NORMALIZED: &str = "normalize: (observations: true)";

fn cases() -> Vec<(&'static str, String)> {
    let seeing = "Conv(channels: 4, kernel: 3, padding: 1), Gelu, \
                  Residual([Conv(channels: 4, kernel: 3, padding: 1), LayerNorm]), \
                  MaxPool(kernel: 3, stride: 1, padding: 1), AvgPool(kernel: 2, padding: 1), \
                  Conv(channels: 3, kernel: 2, stride: 2), Tanh";
    vec![
        ("dqn", "env: CartPole, steps: 4000, agent: Dqn".into()),
        ("dqn-masked", "env: Taxi, steps: 1600, agent: Dqn(dueling: true)".into()),
        (
            "rainbow",
            "env: Catch, steps: 2000, frame_stack: 3, agent: Dqn(dueling: true, noisy: true, quantiles: 5,
             network: [Conv(channels: 4, kernel: 3), Relu, Flatten, Linear(16), Relu])"
                .into(),
        ),
        ("ppo-f64", format!("env: Acrobot, steps: 128, dtype: F64, {NORMALIZED}, agent: Ppo(shared: true, {PPO})")),
        (
            "ppo-continuous",
            format!(
                "env: Pendulum, steps: 128, frame_stack: 2, {NORMALIZED}, agent: Ppo({PPO},
                 network: [Linear(8), Residual([LayerNorm, Linear(5), Sigmoid, Linear(8)]), Gelu])"
            ),
        ),
        ("ppo-recurrent", format!("env: Pendulum, steps: 128, {NORMALIZED}, agent: Ppo(network: [Gru(6), Linear(7), Lstm(5)], {PPO})")),
        (
            "ppo-mixed",
            format!(
                "env: Mixed(false), steps: 128, frame_stack: 2, {NORMALIZED},
                 agent: Ppo(network: [{seeing}, Lstm(16)], {PPO})"
            ),
        ),
        ("ppo-two-images", format!("env: Mixed(true), steps: 128, frame_stack: 2, {NORMALIZED}, agent: Ppo(network: [], {PPO})")),
        (
            "ppo-two-cameras",
            format!(
                "env: Mixed(true), steps: 128, frame_stack: 2, {NORMALIZED}, agent: Ppo({PPO}, network: [
                 Conv(channels: 3, kernel: 2, padding: 1), LeakyRelu, Residual([Conv(channels: 3, kernel: 1), LeakyRelu]),
                 LayerNorm, MaxPool(kernel: 2), LeakyRelu])"
            ),
        ),
        (
            "ppo-grids",
            format!(
                "env: Boxes, steps: 128, frame_stack: 2, {NORMALIZED}, agent: Ppo({PPO}, network: [
                 Conv(channels: 3, kernel: 2), LeakyRelu, AvgPool(kernel: 2), Gru(8)])"
            ),
        ),
        (
            "sac-sequences",
            "env: Boxes, steps: 200, frame_stack: 3, agent: Sac(batch_size: 16, optimizer: Adam(lr: 1e-5), network: [
             Conv1d(channels: 3, kernel: 3, stride: 2, padding: 2), LeakyRelu, Conv1d(channels: 2, kernel: 4), Tanh])"
                .into(),
        ),
        (
            "ppo-batch-norm",
            format!(
                "env: Mixed(true), steps: 128, {NORMALIZED}, agent: Ppo({PPO}, network: [
                 BatchNorm, Conv(channels: 3, kernel: 2), BatchNorm, Dropout(0.1), Linear(8), BatchNorm, Tanh],
                 critic_network: [Linear(6), Dropout(0.3), Gru(4)])"
            ),
        ),
        (
            "ppo-critic-only",
            format!(
                r#"env: Mixed(true), steps: 128, frame_stack: 2, {NORMALIZED}, critic_only: ["camera", "kind"],
                 agent: Ppo(network: [Conv(channels: 3, kernel: 2), Tanh], {PPO})"#
            ),
        ),
        (
            "sac-critic-only",
            format!(
                r#"env: Boxes, steps: 200, frame_stack: 2, {NORMALIZED}, critic_only: ["speed", "plane", "prices"],
                 agent: Sac(batch_size: 16, optimizer: Adam(lr: 1e-5), network: [Conv(channels: 2, kernel: 2), Tanh])"#
            ),
        ),
        ("td3", format!("env: Pendulum, steps: 200, {NORMALIZED}, agent: Td3(network: [Linear(16), Relu])")),
        ("pqn", "env: Taxi, steps: 128, agent: Pqn".into()),
        ("sac", format!("env: Pendulum, steps: 200, {NORMALIZED}, agent: Sac(network: [Linear(16), Relu])")),
    ]
}

/// The entries of each leaf that `wanted` has too, a row for each env.
fn leaves(batch: &Batch, wanted: &Layout) -> Value {
    let is_wanted = |leaf: &&Leaf| wanted.leaves().iter().any(|it| it.name == leaf.name);
    let parts = batch.layout().leaves().iter().filter(is_wanted).map(|leaf| {
        let rows = (0..batch.rows()).map(|row| batch.row(row));
        let range = || leaf.range.clone();
        let (name, rows): (_, Vec<_>) = match leaf.space {
            Space::Box(_) => {
                (&*leaf.name, rows.map(|row| json!(row.all::<f32>()[range()])).collect())
            }
            Space::Image(_) => {
                (&*leaf.name, rows.map(|row| json!(row.all::<u8>()[range()])).collect())
            }
            Space::Mask(_) => {
                ("action_mask", rows.map(|row| json!(row.all::<u8>()[range()])).collect())
            }
            _ => (&*leaf.name, rows.map(|row| json!(row.all::<u32>()[range()])).collect()),
        };
        (name.to_owned(), rows.into())
    });
    parts.collect::<Map<_, _>>().into()
}

#[test]
#[ignore = "python/test_onnx.py runs it"]
fn write() {
    let folder = std::env::var_os("ONNX_CASES").expect("ONNX_CASES names the folder to write");
    let folder = Path::new(&folder);
    let registry =
        Registry::standard().env::<Mixed>().env::<Boxes>().layer::<leaky_relu::LeakyRelu>();
    for (name, settings) in cases() {
        let text = format!("({settings}, evaluation: (every: AtEnd, episodes: 1))");
        write_case(&Experiment::parse(&text, &registry).unwrap(), &folder.join(name), &registry);
    }
}

/// Trains into `run`, and adds the model and the steps to hold it against.
pub fn write_case(experiment: &Experiment, run: &Path, registry: &Registry) {
    train(experiment, &RunOptions::default().out(run).quiet(true)).unwrap();
    let trained = Trained::open(run, Which::Last, registry).unwrap();
    trained.export_onnx(run.join("policy.onnx")).unwrap();
    // The player's policy comes by the other way of reading a file.
    let bytes = std::fs::read(run.join("policy.safetensors")).unwrap();
    let policy = Policy::from_bytes(&bytes, registry).unwrap();
    let mut outputs = policy.outputs();
    let has_critic_only = policy.observation_layout() != policy.training_observation_layout();
    outputs.retain(|&output| output != Output::Value || !has_critic_only);
    let options = OnnxOptions::default().outputs(&outputs);
    trained.export_onnx_with(run.join("outputs.onnx"), &options).unwrap();

    // Random actions reach more states than the policy's own would.
    let envs = VecEnv::of(trained.experiment.env.shared()).num_envs(ENVS);
    let envs = if envs.is_game() { envs.opponents(Arc::new(RandomOpponents)) } else { envs };
    let mut envs = envs.start().unwrap();
    let (mut random, mut rng) = (Batch::zeros(envs.action_layout(), ENVS), Rng::stream(0, "", 0));
    let mut player = policy.player(ENVS).with_outputs(&outputs).unwrap();
    let steps = (0..STEPS).map(|_| {
        let seen = envs.last().observations.clone();
        let actions = leaves(player.act(&seen).unwrap(), policy.action_layout());
        (0..ENVS).for_each(|env| random.randomize(env, seen.row(env), &mut rng));
        let ended: Vec<_> =
            envs.step(&random).unwrap().episodes.iter().map(|episode| episode.env).collect();
        ended.iter().for_each(|&env| player.restart(env));
        let outputs =
            outputs.iter().map(|&it| (it.name().into(), json!(player.output(it).unwrap())));
        let (seen, outputs) = (leaves(&seen, policy.observation_layout()), Map::from_iter(outputs));
        json!({"observation": seen, "action": actions, "outputs": outputs, "ended": ended})
    });
    std::fs::write(run.join("steps.json"), Value::from_iter(steps).to_string()).unwrap();
    write_draws(&policy, &envs.last().observations, run);
}

/// If the policy has a distribution, adds a model that samples, and many draws for one observation.
fn write_draws(policy: &Policy, observations: &Batch, run: &Path) {
    const DRAWS: usize = 2000;
    let Ok(mut player) = policy.player(DRAWS).sampling(Rng::stream(0, "", 0)) else { return };
    let model = policy.to_onnx_with(&OnnxOptions::default().sample(true)).unwrap();
    std::fs::write(run.join("sampling.onnx"), model).unwrap();
    let mut copies = Batch::zeros(observations.layout(), DRAWS);
    (0..DRAWS).for_each(|row| copies.copy_rows(row, observations, 0..1));
    let actions = leaves(player.act(&copies).unwrap(), policy.action_layout());
    copies.resize(1);
    let draws =
        json!({"observation": leaves(&copies, policy.observation_layout()), "action": actions});
    std::fs::write(run.join("draws.json"), draws.to_string()).unwrap();
}
