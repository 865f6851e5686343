//! The inverted-pendulum swing-up task.

use std::f64::consts::PI;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::canvas::{BLUE, Canvas, GREEN, INK, towards};
use super::{motion_state, symmetric, wrap_angle};
use crate::wrappers::TimeLimit;
use crate::{
    BatchEnv, Context, Copies, Env, EnvConfig, EnvError, Frame, Outcome, Row, SettingError, Space,
    State, StateError,
};

const TOP_SPEED: f64 = 8.0;
const TOP_TORQUE: f64 = 2.0;
const STEP_SECONDS: f64 = 0.05;

/// `Pendulum-v1`: swing a rod upright and hold it there, with a torque in `[-2, 2]`.
///
/// It observes the angle's cosine and sine and the angular velocity, and charges for angle, speed
/// and torque. It never terminates.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Pendulum {
    /// The time limit, at which an episode is truncated; 200 steps by default.
    pub max_episode_steps: Option<u64>,
    /// Gravity; 10 by default.
    pub g: f64,
}

impl Default for Pendulum {
    fn default() -> Self {
        Self { max_episode_steps: Some(200), g: 10.0 }
    }
}

impl Pendulum {
    pub(super) fn at(&self, [angle, spin]: [f64; 2]) -> impl Env + use<> {
        PendulumEnv { angle, spin, gravity: self.g }
    }
}

impl EnvConfig for Pendulum {
    fn build(&self) -> Result<Box<dyn Env>, SettingError> {
        SettingError::check_range("g", self.g, 0.0..=1e6)?;
        TimeLimit::apply(self.max_episode_steps, self.at([0.0; 2]))
    }

    fn build_batch(self: Arc<Self>, copies: &Copies) -> Result<Box<dyn BatchEnv>, SettingError> {
        TimeLimit::apply_to_batch(
            self.max_episode_steps,
            || self.at([0.0; 2]),
            self.clone(),
            copies,
        )
    }

    fn may_hang(&self) -> bool {
        false
    }
}

struct PendulumEnv {
    /// Zero is upright.
    angle: f64,
    spin: f64,
    gravity: f64,
}

impl PendulumEnv {
    fn observe(&self, context: &mut Context<'_>) -> Result<(), EnvError> {
        let (sin, cos) = libm::sincos(self.angle);
        context.observe(&[cos as f32, sin as f32, self.spin as f32])
    }
}

impl Env for PendulumEnv {
    fn observation_space(&self) -> Space {
        symmetric([1.0, 1.0, TOP_SPEED])
    }

    fn action_space(&self) -> Space {
        symmetric([TOP_TORQUE])
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        [self.angle, self.spin] = [PI, 1.0].map(|limit| context.rng().uniform(-limit, limit));
        self.observe(context)
    }

    #[inline(always)]
    fn step(&mut self, action: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        let torque = f64::from(action.all::<f32>()[0]).clamp(-TOP_TORQUE, TOP_TORQUE);
        let tilt = wrap_angle(self.angle);
        let cost = tilt * tilt + 0.1 * self.spin * self.spin + 0.001 * torque * torque;
        // A uniform rod of unit mass and length, whose moment of inertia is a third.
        let spin_rate = 3.0 * (0.5 * self.gravity * libm::sin(self.angle) + torque);
        self.spin = (self.spin + spin_rate * STEP_SECONDS).clamp(-TOP_SPEED, TOP_SPEED);
        self.angle += self.spin * STEP_SECONDS;
        self.observe(context)?;
        Ok(Outcome::new(-cost))
    }

    fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        let mut motion = [self.angle, self.spin];
        motion_state(state, &mut motion)?;
        [self.angle, self.spin] = motion;
        Ok(())
    }

    fn render(&mut self) -> Result<Option<Frame>, EnvError> {
        let mut canvas = Canvas::new([-1.3; 2], [1.3; 2], 320);
        canvas.disc([0.0, 1.2], 0.04, GREEN);
        canvas.line([0.0; 2], towards([0.0; 2], -self.angle, 1.0), 0.08, BLUE);
        canvas.disc([0.0; 2], 0.04, INK);
        canvas.finish(1.0 / STEP_SECONDS)
    }
}
