//! Tiny envs, and helpers to train on them.

use thorndike_agents::*;
use thorndike_engine::prelude::*;
use thorndike_envs::wrappers::{TimeLimit, WrapperConfig};
use thorndike_envs::*;

/// One state that pays 1 for any action. Its episodes end after five steps, in one way or the other.
#[derive(Clone)]
pub struct OneState {
    pub actions: Space,
    pub terminates: bool,
    pub steps: u32,
}

impl OneState {
    pub fn envs(actions: Space, terminates: bool) -> VecEnvBuilder {
        let env = Self { actions, terminates, steps: 0 };
        VecEnv::builder(move || TimeLimit(5).wrap(Box::new(env.clone())))
    }
}

impl Env for OneState {
    fn observation_space(&self) -> Space {
        Space::vector(&[1.0], &[1.0])
    }

    fn action_space(&self) -> Space {
        self.actions.clone()
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        self.steps = 0;
        context.observe(&[1.0f32])
    }

    fn step(&mut self, _: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        self.steps += 1;
        context.observe(&[1.0f32])?;
        context.info("steps", self.steps.into());
        Ok(Outcome::new(1.0).terminate_if(self.terminates && self.steps == 5))
    }
}

/// Shows one of three cues in some kind of observation, and pays 1 for naming it. With continuous
/// actions, the name of cue `n` is any number within a half of `n`.
#[derive(Clone)]
pub struct NameTheCue {
    shown_as: Space,
    continuous: bool,
    /// Whether it pays minus the square of the miss instead, which has a slope to follow.
    graded: bool,
    cue: usize,
}

impl NameTheCue {
    /// In the last, the image tells only whether the cue is 0, and the flag only whether it is 2.
    pub fn spaces() -> [Space; 4] {
        let dict = Space::dict([("flag", Space::Discrete(2)), ("eye", Space::Image([1, 2, 3]))]);
        [Space::array(&[3], 0.0, 1.0), Space::Discrete(3), Space::Image([1, 2, 3]), dict]
    }

    /// Hidden layers that suit the observation.
    pub fn network(shown_as: &Space) -> Vec<network::LayerSpec> {
        let has_image = shown_as.to_string().contains("Image");
        let eye = [Named::new(network::Conv::new(4, 2)), Named::new(network::Tanh)];
        eye.into_iter()
            .filter(|_| has_image)
            .chain(network::mlp(&[16], Named::new(network::Tanh)))
            .collect()
    }

    pub fn envs(shown_as: Space, continuous: bool) -> VecEnvBuilder {
        Self { shown_as, continuous, graded: false, cue: 0 }.copies()
    }

    pub fn graded_envs(shown_as: Space) -> VecEnvBuilder {
        Self { shown_as, continuous: true, graded: true, cue: 0 }.copies()
    }

    fn copies(self) -> VecEnvBuilder {
        VecEnv::builder(move || Ok::<_, EnvError>(self.clone()))
    }
}

impl Env for NameTheCue {
    fn observation_space(&self) -> Space {
        self.shown_as.clone()
    }

    fn action_space(&self) -> Space {
        if self.continuous { Space::vector(&[-0.5], &[2.5]) } else { Space::Discrete(3) }
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        self.cue = context.rng().below(3);
        let lit = [0, 1, 2].map(|place| place == self.cue);
        match self.shown_as {
            Space::Discrete(_) => context.observe(&[self.cue as u32]),
            Space::Image(_) => context.observe(&lit.map(|lit| 255 * u8::from(lit)).repeat(2)),
            Space::Box(_) => context.observe(&lit.map(f32::from)),
            _ => {
                context.observe_part("flag", &[u32::from(lit[2])])?;
                context.observe_part("eye", &[255 * u8::from(lit[0]); 6])
            }
        }
    }

    fn step(&mut self, action: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        let named = if self.continuous {
            action.all::<f32>()[0].round() as usize
        } else {
            action.discrete()?
        };
        let reward = match self.graded {
            true => -(f64::from(action.all::<f32>()[0]) - self.cue as f64).powi(2),
            false => f64::from(named == self.cue),
        };
        self.reset(context)?;
        Ok(Outcome::new(reward).terminate_if(true))
    }
}

/// Shows a cue of 0 or 1 and then, after a random wait, a prompt. The answer is a door and an
/// amount: door `cue` or, when that is barred, door 2; and an amount of 2 + 6 * `cue`. Each pays up
/// to a half. It fails if a barred door is ever chosen, or an amount is outside its limits.
#[derive(Clone, Default)]
pub struct RecallTheCue {
    /// Whether an action has an amount as well as a door.
    mixed: bool,
    cue: usize,
    wait: usize,
    barred: bool,
}

impl RecallTheCue {
    /// Readings sit near 1000, where a network is blind unless they are normalised.
    pub const BASELINE: f32 = 1000.0;

    pub fn envs(mixed: bool) -> VecEnvBuilder {
        VecEnv::builder(move || Ok::<_, EnvError>(Self { mixed, ..Self::default() }))
    }

    fn observe(&self, cue: f32, context: &mut Context<'_>) -> Result<(), EnvError> {
        context
            .observe(&[cue, f32::from(self.wait == 0)].map(|reading| Self::BASELINE + reading))?;
        context.observe(&[!self.barred, !self.barred, true].map(u8::from))
    }
}

impl Env for RecallTheCue {
    fn observation_space(&self) -> Space {
        Space::dict([("readings", Space::array(&[2], 999.0, 1001.0)), ("doors", Space::Mask(3))])
    }

    fn action_space(&self) -> Space {
        let amount = self.mixed.then(|| ("amount", Space::vector(&[0.0], &[10.0])));
        Space::dict([("door", Space::Discrete(3))].into_iter().chain(amount))
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        (self.cue, self.wait, self.barred) =
            (context.rng().below(2), 1 + context.rng().below(3), false);
        self.observe(2.0 * self.cue as f32 - 1.0, context)
    }

    fn step(&mut self, action: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        let (door, right_amount) = (action.discrete()?, 2.0 + 6.0 * self.cue as f32);
        let amount = action.all::<f32>().first().copied().unwrap_or(right_amount);
        if (self.barred && door != 2) || !(0.0..=10.0).contains(&amount) {
            return Err(format!("door {door} with {amount} is illegal").into());
        }
        let right_door = door == if self.barred { 2 } else { self.cue };
        let reward =
            0.5 * f64::from(right_door) + 0.5 - f64::from((amount - right_amount).abs()) / 12.0;
        let answered = self.wait == 0;
        (self.wait, self.barred) = (self.wait.saturating_sub(1), context.rng().chance(0.3));
        self.observe(0.0, context)?;
        Ok(Outcome::new(if answered { reward } else { 0.0 }).terminate_if(answered))
    }
}

pub fn settings(steps: u64) -> TrainerSettings {
    let mut settings = TrainerSettings::new(steps);
    settings.threads = Some(std::num::NonZeroUsize::MIN);
    settings
}

/// Trains to the end. The metrics are then those of the last twentieth of the run.
pub fn trained(
    envs: &VecEnvBuilder,
    agent: &dyn AgentConfig,
    settings: &TrainerSettings,
) -> Trainer {
    let mut trainer = Trainer::new(envs, agent, settings).unwrap();
    while trainer.steps() < settings.steps {
        if trainer.steps() < settings.steps - settings.steps / 20 {
            trainer.take_metrics().for_each(drop);
        }
        trainer.iterate().unwrap();
    }
    trainer
}

pub fn metric(trainer: &mut Trainer, tag: &str) -> f64 {
    trainer
        .take_metrics()
        .find(|metric| metric.tag == tag)
        .unwrap_or_else(|| panic!("no {tag}"))
        .mean
}

pub fn score(trainer: &Trainer, envs: &VecEnvBuilder, episodes: usize) -> f64 {
    let envs = envs.clone().seed(1234).num_envs(10).start().unwrap();
    evaluate(&trainer.policy().unwrap(), envs, episodes).unwrap().return_mean()
}

/// What the policy's network gives for the first observation of [`OneState`].
pub fn outputs(trainer: &Trainer) -> Vec<f64> {
    let (policy, device) =
        (trainer.policy().unwrap(), AnyDevice::cpu(Cpu::default(), Precision::F32));
    let memory = network::Memory::new(device.zeros_like(&(1, policy.network().memory_len())), None);
    let features: Matrix = device.ones_like(&(1, 1));
    policy.network().forward_sequences(features, &memory).unwrap().outputs.as_vec()
}

pub const PRECISIONS: [Precision; 2] = [Precision::F32, Precision::F64];
