//! Which parts of an observation image layers and `Conv1d` read, and what they compute.

use serde::{Deserialize, Serialize};
use thorndike_agents::dqn::Dqn;
use thorndike_agents::network::*;
use thorndike_agents::network::{Layer, Linear, Residual, Tanh};
use thorndike_agents::ppo::Ppo;
use thorndike_agents::sac::Sac;
use thorndike_agents::*;
use thorndike_engine::nn::modules;
use thorndike_engine::prelude::{
    AnyDevice, AnyFloat, BuildModule, Cpu, Module, Precision, TensorCollectionExt, TensorFrom,
};
use thorndike_envs::*;

use crate::probes::{score, settings, trained};

macro_rules! layers {
    ($($layer:expr),*) => { Vec::from([$(LayerSpec::new($layer)),*]) };
}

/// One of the first three floats of the observation's last part is 1, and it pays 1 for naming it.
/// With continuous actions, the name of `n` is any number within a half of `n`.
#[derive(Clone)]
struct Lights {
    observations: Space,
    actions: Space,
    lit: usize,
}

impl Env for Lights {
    fn observation_space(&self) -> Space {
        self.observations.clone()
    }

    fn action_space(&self) -> Space {
        self.actions.clone()
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        self.lit = context.rng().below(3);
        let layout = Layout::of(self.observations.clone())?;
        for leaf in layout.leaves() {
            let (name, len) = (&leaf.name, leaf.range.len());
            match leaf.space {
                Space::Box(_) => {
                    let is_last = Some(leaf) == layout.leaves().last();
                    let lights = (0..len).map(|at| f32::from(is_last && at == self.lit));
                    context.observe_part(name, &lights.collect::<Vec<_>>())?
                }
                Space::Discrete(_) => context.observe_part(name, &[0u32])?,
                _ => context.observe_part(name, &vec![1u8; len])?,
            }
        }
        Ok(())
    }

    fn step(&mut self, action: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        let amount = action.all::<f32>().first().map(|amount| amount.round() as usize);
        let reward = f64::from(amount.map_or_else(|| action.discrete(), Ok)? == self.lit);
        self.reset(context)?;
        Ok(Outcome::new(reward).terminate_if(true))
    }
}

fn envs(observations: &Space, actions: Space) -> VecEnvBuilder {
    let env = Lights { observations: observations.clone(), actions, lit: 0 };
    VecEnv::builder(move || Ok::<_, EnvError>(env.clone()))
}

fn array(shape: &[usize]) -> Space {
    Space::array(shape, -99.0, 99.0)
}

fn channels_last(shape: &[usize]) -> Space {
    Space::array_channels_last(shape, -99.0, 99.0)
}

fn dqn(space: &Space, network: &[LayerSpec], actions: u32) -> Result<Trainer, Error> {
    let mut dqn = Dqn::default();
    dqn.network = network.to_vec();
    Trainer::new(&envs(space, Space::Discrete(actions)), &dqn, &settings(10))
}

/// Each layer's output, and then the name and dims of each weight.
fn built(space: &Space, network: &[LayerSpec]) -> String {
    let trainer = dqn(space, network, 3).unwrap();
    let (layers, policy) = (&trainer.plan().networks[0].layers, trainer.policy().unwrap());
    let counted: usize = layers.iter().map(|layer| layer.parameters).sum();
    assert_eq!(counted, policy.network().num_parameters());
    let shapes = layers.iter().map(|layer| format!("{}{:?}", layer.parts.join("+"), layer.shape));
    let weights = policy.arrays().unwrap().into_iter().filter(|it| it.name.ends_with("weight"));
    let weights = weights.map(|it| format!("{}{:?}", it.name.replace("weight", ""), it.dims));
    shapes.chain(["/".into()]).chain(weights).collect::<Vec<_>>().join(" ").replace(", ", ",")
}

fn refusal(space: &Space, network: &[LayerSpec]) -> String {
    dqn(space, network, 3).unwrap_err().to_string()
}

/// A network whose head passes on its `width` inputs, and whose other parameters are `values`.
fn with_values(space: &Space, layers: &[LayerSpec], width: usize, values: &[&[f64]]) -> Network {
    let policy = dqn(space, layers, width as u32).unwrap().policy().unwrap();
    let mut network = policy.network().clone();
    let identity: Vec<_> = (0..width * width).map(|at| f64::from(at % (width + 1) == 0)).collect();
    let zeros = vec![0.0; width];
    let (values, parameters) =
        ([values, &[&identity, &zeros]].concat(), network.named_parameters_mut());
    assert_eq!(values.len(), parameters.len());
    for (named, values) in parameters.into_iter().zip(values) {
        named.parameter.set_values(values).unwrap();
    }
    network
}

fn rows(values: &[f64], rows: usize) -> Matrix {
    let device = AnyDevice::cpu(Cpu::default(), Precision::F32);
    device.tensor_from_slice(values, (rows, values.len() / rows))
}

#[test]
fn conv_reads_a_box_unscaled_with_its_channels_on_the_stated_axis() {
    // One filter: the first channel's top left, plus ten times the second's bottom right, plus 0.5.
    let values: [&[f64]; 2] = [&[1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 10.0], &[0.5]];
    let entries: Vec<_> = (1..=12).map(f64::from).collect();
    for (space, expected) in
        [(array(&[2, 2, 3]), [111.5, 122.5]), (channels_last(&[2, 3, 2]), [101.5, 123.5])]
    {
        let network = with_values(&space, &layers![Conv::new(1, 2)], 2, &values);
        assert_eq!(network.forward(rows(&entries, 1)).as_vec(), expected);
    }
}

#[test]
fn each_size_of_grid_has_its_own_weights_and_the_rest_joins_after_them() {
    let space = Space::dict([("speed", array(&[1])), ("a", array(&[1, 2])), ("b", array(&[1, 1]))]);
    let values: [&[f64]; 4] = [&[10.0], &[0.0], &[100.0], &[0.5]];
    let network = with_values(&space, &layers![Conv::new(1, 1)], 4, &values);
    let outputs = network.forward(rows(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0], 2)).as_vec();
    assert_eq!(outputs, [20.0, 30.0, 400.5, 1.0, 60.0, 70.0, 800.5, 5.0]);
}

#[test]
fn conv1d_gives_hand_worked_values_and_gradients() {
    let mut conv = Conv1d::new(2, 2);
    (conv.stride, conv.padding) = (2, 1);
    // The channels are [1, 2, 3, 4] and [5, 6, 7, 8], so the first one's windows are (0, 1), (2, 3)
    // and (4, 0). The second row is the first negated.
    let values: [&[f64]; 2] = [&[1.0, 10.0, 0.0, 0.0, 0.0, 1.0, 100.0, 0.0], &[0.5, 0.0]];
    let by_channel = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0];
    let by_place = [1.0, 5.0, 2.0, 6.0, 3.0, 7.0, 4.0, 8.0];
    for (space, row, gradient) in [
        (array(&[2, 4]), by_channel, [14.0, 2.0, 25.0, 3.0, 0.0, 500.0, 0.0, 600.0]),
        (channels_last(&[4, 2]), by_place, [14.0, 0.0, 2.0, 500.0, 25.0, 0.0, 3.0, 600.0]),
    ] {
        let network = with_values(&space, &layers![conv.clone()], 6, &values);
        let outputs = network.forward(rows(&[row, row.map(|x| -x)].concat(), 2)).as_vec();
        assert_eq!(outputs[..6], [10.5, 32.5, 4.5, 1.0, 603.0, 800.0]);
        assert_eq!(outputs[6..], [-9.5, -31.5, -3.5, -1.0, -603.0, -800.0]);

        let (x, weights) = (rows(&row, 1), rows(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], 1));
        let gradients = (network.forward(x.trace()) * weights).sum().backward();
        assert_eq!(gradients.get(&x).as_vec(), gradient);
    }
}

#[test]
fn layers_that_need_no_grid_see_what_is_not_one_size_of_image_as_a_vector() {
    let plain = layers![LayerNorm, Linear(4)];
    assert_eq!(built(&channels_last(&[3, 3, 2]), &plain), "[18] [4] [3] / 0.[18] 1.[4,18] 2.[3,4]");
    let cameras = Space::dict([("a", Space::Image([1, 3, 3])), ("b", Space::Image([1, 2, 2]))]);
    assert_eq!(built(&cameras, &plain), "[13] [4] [3] / 0.[13] 1.[4,13] 2.[3,4]");

    let network = with_values(&channels_last(&[1, 2, 2]), &[], 4, &[]);
    assert_eq!(network.forward(rows(&[1.0, 2.0, 3.0, 4.0], 1)).as_vec(), [1.0, 2.0, 3.0, 4.0]);
}

#[test]
fn a_box_joins_flat_beside_an_image_or_if_the_layers_do_not_fit_it() {
    let seeing = layers![Conv::new(2, 2), MaxPool::new(2)];
    let beside = |eye, table: &[usize]| Space::dict([("table", array(table)), ("eye", eye)]);
    for (space, expected) in [
        (beside(Space::Image([3, 5, 5]), &[2, 5, 5]), "/ 0.[2,3,2,2] 2.[3,58]"),
        (beside(Space::Image([3, 5, 5]), &[1, 4]), "/ 0.[2,3,2,2] 2.[3,12]"),
        (beside(array(&[3, 5, 5]), &[1, 4]), "/ 0.[2,3,2,2] 2.[3,12]"),
        // The convolution fits this one, and the pooling does not.
        (beside(array(&[3, 5, 5]), &[2, 4]), "/ 0.[2,3,2,2] 2.[3,16]"),
    ] {
        assert_eq!(built(&space, &seeing), format!("eye[2,4,4] eye[2,2,2] [3] {expected}"));
    }
    let space = beside(array(&[9]), &[2]);
    assert_eq!(
        built(&space, &layers![Conv1d::new(4, 3), Tanh, Conv1d::new(2, 5)]),
        "eye[4,7] eye[4,7] eye[2,3] [3] / 0.[4,1,3] 2.[2,4,5] 3.[3,8]"
    );
}

#[test]
fn cameras_of_two_sizes_each_get_a_copy_of_the_image_layers() {
    let [wide, small] = [Space::Image([3, 4, 5]), Space::Image([1, 3, 3])];
    let space = Space::dict([("left", wide.clone()), ("wrist", small), ("right", wide)]);
    assert_eq!(
        built(&space, &layers![Conv::new(2, 3), Relu, Linear(4)]),
        "left+right[2,2,3] left+right[2,2,3] wrist[2,1,1] wrist[2,1,1] [4] [3] \
         / 0.0.[2,6,3,3] 0.1.[2,1,3,3] 2.[4,14] 3.[3,4]"
    );
}

/// A layer of a user's, which goes through `Site::module`.
#[derive(Serialize, Deserialize)]
enum Own {
    Relu,
    Conv2D,
}

impl LayerConfig for Own {
    fn build(&self, site: &mut Site<'_>) -> Result<Box<dyn Layer>, Error> {
        type Conv2D = modules::Conv2D<2, 3, 2, 1, 0, AnyFloat, AnyDevice>;
        match self {
            Self::Relu => site.module(modules::ReLU),
            Self::Conv2D => site.module(Conv2D::try_build(site.device())?),
        }
    }
}

#[test]
fn a_module_sees_the_grid_alone_if_an_image_layer_follows_it() {
    let space = Space::dict([("speed", array(&[2])), ("eye", Space::Image([1, 4, 4]))]);
    let conv = || Conv::new(2, 2);
    assert_eq!(
        built(&space, &layers![conv(), Own::Relu, Own::Conv2D, Own::Relu]),
        "eye[2,3,3] eye[2,3,3] eye[3,2,2] [14] [3] / 0.[2,1,2,2] 2.[3,2,2,2] 4.[3,14]"
    );
    let block = Residual(layers![Conv::new(2, 1), Own::Relu]);
    assert_eq!(
        built(&space, &layers![conv(), block]),
        "eye[2,3,3] eye[2,3,3] [3] / 0.[2,1,2,2] 1.0.[2,2,1,1] 2.[3,20]"
    );

    let (space, values): (_, [&[f64]; 4]) = (array(&[1, 2]), [&[2.0], &[0.0], &[-3.0], &[1.0]]);
    let network = layers![Conv::new(1, 1), Own::Relu, Conv::new(1, 1)];
    let network = with_values(&space, &network, 2, &values);
    assert_eq!(network.forward(rows(&[-1.0, 5.0], 1)).as_vec(), [1.0, -29.0]);
}

#[test]
fn builds_that_were_abandoned_add_nothing_to_the_memory_estimate() {
    let bytes = |activation: LayerSpec| {
        let conv = LayerSpec::new(Conv::new(64, 1));
        let network = [conv.clone(), conv.clone(), activation, conv];
        dqn(&array(&[1, 1]), &network, 3).unwrap().plan().total_bytes
    };
    // Only the module's 64 outputs are added: at 4 bytes for each of the 64 rows in a piece of a
    // batch, and at 5 for the one env and the 16 that evaluate.
    let extra = bytes(LayerSpec::new(Own::Relu)) - bytes(LayerSpec::new(Relu));
    assert_eq!(extra, 64 * (4 * 64 + 5 * 17));
}

#[test]
fn a_refusal_says_what_would_help() {
    let cameras = Space::dict([("a", Space::Image([1, 5, 5])), ("b", Space::Image([1, 2, 2]))]);
    let (conv, conv1d) = (|| Conv::new(2, 3), || Conv1d::new(2, 3));
    for (space, network, expected) in [
        (array(&[9]), layers![conv()], "`Box` of two or three axes; `Conv1d` reads a `Box` of one"),
        (
            array(&[3, 3, 3, 3]),
            layers![conv()],
            "an image, but the observation is Box([3, 3, 3, 3])",
        ),
        (array(&[3, 3, 3]), layers![conv1d()], "and it takes a `Box` of one or two axes"),
        (array(&[5, 5]), layers![Linear(4), conv()], "of 4; put it before the layer that flattens"),
        (array(&[5, 5]), layers![conv(), Flatten, conv()], "2: `Conv` needs an image, but its"),
        (array(&[5, 5]), layers![conv1d(), MaxPool::new(2)], "`Conv1d` does not mix with `Conv`"),
        (array(&[8, 8, 2]), layers![conv()], "8 x 2; the first axis of [8, 8, 2] is read as the"),
        (array(&[2]), layers![conv1d()], "0.kernel: is 3, but its input is only 2"),
        (array(&[5]), layers![Conv1d::new(0, 1)], "0.channels: must be at least 1"),
        (array(&[5]), layers![Conv1d::new(usize::MAX, 1)], "0: the run would need"),
        (array(&[3, 4, 4]), layers![Own::Conv2D], "0: conv2d: shapes [1, 3, 4, 4] and"),
        (cameras, layers![conv()], "0.kernel: is 3, but its input is only 2 x 2 for `b`"),
    ] {
        let refusal = refusal(&space, &network);
        assert!(refusal.contains(expected), "{refusal}");
    }
}

#[test]
fn a_policy_keeps_its_channel_order_and_fine_tuning_notices_another() {
    let (first, last) = (array(&[3, 3, 3]), channels_last(&[3, 3, 3]));
    let (seeing, blind) = (layers![Conv::new(2, 2)], layers![Linear(4)]);
    let fine_tuned = |network: &[LayerSpec], critic: &[LayerSpec], space: &Space| {
        let (mut ppo, mut settings) = (Ppo::default(), settings(10));
        (ppo.network, ppo.critic_network) = (network.to_vec(), Some(critic.to_vec()));
        let old = Trainer::new(&envs(&last, Space::Discrete(3)), &ppo, &settings)?.policy()?;
        let stored = serde_json::to_string(old.observation_layout().space()).unwrap();
        assert!(serde_json::from_str::<Space>(&stored).unwrap() == last);
        let device = AnyDevice::cpu(Cpu::default(), Precision::F32);
        settings.start_from = Some(Policy::restore(old.spec(), old.arrays()?, &device)?);
        let trainer = Trainer::new(&envs(space, Space::Discrete(3)), &ppo, &settings)?;
        Ok::<_, Error>(trainer.warnings().len())
    };
    assert!(!serde_json::to_string(&first).unwrap().contains("channels_last"));
    assert_eq!(fine_tuned(&seeing, &seeing, &last).unwrap(), 0);
    assert_eq!(fine_tuned(&blind, &blind, &first).unwrap(), 0);
    assert_eq!(fine_tuned(&blind, &seeing, &first).unwrap(), 1);
    let refusal = fine_tuned(&seeing, &blind, &first).unwrap_err().to_string();
    let expected = "it reads the observation with its channels last, and the env has them first";
    assert!(refusal.starts_with(&format!("start_from: {expected}")), "{refusal}");
}

#[test]
fn each_agent_learns_from_a_float_grid_and_from_a_sequence() {
    let beside = |lights| {
        Space::dict([("gear", Space::Discrete(2)), ("speed", array(&[1])), ("lights", lights)])
    };
    for (space, eye) in [
        (beside(channels_last(&[2, 3, 2])), LayerSpec::new(Conv::new(4, 2))),
        (beside(array(&[4])), LayerSpec::new(Conv1d::new(4, 2))),
    ] {
        let network = [vec![eye], layers![Tanh, Linear(16), Tanh]].concat();
        let optimizer = OptimizerConfig::adam(Schedule::linear(0.02, 0.002, 1.0));
        let (mut dqn, mut ppo, mut sac) = (Dqn::default(), Ppo::default(), Sac::default());
        (dqn.network, dqn.optimizer) = (network.clone(), optimizer.clone());
        (dqn.learning_starts, dqn.train_every, dqn.batch_size) = (100, 2, 32);
        (sac.network, sac.optimizer, sac.batch_size) = (network.clone(), optimizer.clone(), 32);
        (ppo.network, ppo.optimizer) = ([network, layers![Gru(8)]].concat(), optimizer);
        (ppo.rollout_steps, ppo.batch_size, ppo.epochs) = (64, 32, 2);
        ppo.sequence_length = Some(4);
        let (choice, amount) = (Space::Discrete(3), Space::vector(&[-0.5], &[2.5]));
        let agents: [(&dyn AgentConfig, _); 3] =
            [(&dqn, choice.clone()), (&ppo, choice), (&sac, amount)];
        for (index, (agent, actions)) in agents.into_iter().enumerate() {
            let (envs, mut settings) = (envs(&space, actions), settings(2000));
            (settings.frame_stack, settings.normalize.observations) = (2, true);
            assert_eq!(
                score(&trained(&envs, agent, &settings), &envs, 50),
                1.0,
                "{index}: {space}"
            );
        }
    }
}
