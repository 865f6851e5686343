//! The cart and pole of Barto, Sutton and Anderson (1983).

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::canvas::{BLUE, Canvas, GREY, INK, RED, YELLOW, towards};
use super::{motion_state, symmetric};
use crate::wrappers::TimeLimit;
use crate::{
    BatchEnv, Context, Copies, Env, EnvConfig, EnvError, Frame, Outcome, Row, SettingError, Space,
    State, StateError,
};

const GRAVITY: f64 = 9.8;
const POLE_MASS: f64 = 0.1;
const TOTAL_MASS: f64 = 1.0 + POLE_MASS;
/// From the pivot to the pole's centre of mass.
const HALF_POLE: f64 = 0.5;
const PUSH: f64 = 10.0;
const STEP_SECONDS: f64 = 0.02;
const TRACK_END: f64 = 2.4;
const FALLEN_ANGLE: f64 = 12.0f64.to_radians();

/// `CartPole-v1`: keep a pole upright by pushing its cart left (0) or right (1).
///
/// It observes position, velocity, angle and angular velocity, and pays 1 a step.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CartPole {
    /// The time limit, at which an episode is truncated; 500 steps by default.
    pub max_episode_steps: Option<u64>,
    /// Pay -1 for a fall and 0 otherwise.
    pub sutton_barto_reward: bool,
}

impl Default for CartPole {
    fn default() -> Self {
        Self { max_episode_steps: Some(500), sutton_barto_reward: false }
    }
}

impl CartPole {
    pub(super) fn at(&self, state: [f64; 4]) -> impl Env + use<> {
        CartPoleEnv { state, sutton_barto_reward: self.sutton_barto_reward }
    }
}

impl EnvConfig for CartPole {
    fn build(&self) -> Result<Box<dyn Env>, SettingError> {
        TimeLimit::apply(self.max_episode_steps, self.at([0.0; 4]))
    }

    fn build_batch(self: Arc<Self>, copies: &Copies) -> Result<Box<dyn BatchEnv>, SettingError> {
        TimeLimit::apply_to_batch(
            self.max_episode_steps,
            || self.at([0.0; 4]),
            self.clone(),
            copies,
        )
    }

    fn may_hang(&self) -> bool {
        false
    }
}

struct CartPoleEnv {
    state: [f64; 4],
    sutton_barto_reward: bool,
}

impl Env for CartPoleEnv {
    fn observation_space(&self) -> Space {
        symmetric([2.0 * TRACK_END, f64::INFINITY, 2.0 * FALLEN_ANGLE, f64::INFINITY])
    }

    fn action_space(&self) -> Space {
        Space::Discrete(2)
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        self.state = [(); 4].map(|()| context.rng().uniform(-0.05, 0.05));
        context.observe(&self.state.map(|value| value as f32))
    }

    #[inline(always)]
    fn step(&mut self, action: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        let [_, velocity, angle, spin] = self.state;
        // Looked up, since a branch on a random action is mispredicted half of the time.
        let force = [-PUSH, PUSH][usize::from(action.discrete()? == 1)];
        let (sin, cos) = libm::sincos(angle);
        let coupling = POLE_MASS * HALF_POLE / TOTAL_MASS;
        let thrust = force / TOTAL_MASS + coupling * spin * spin * sin;
        let spin_rate =
            (GRAVITY * sin - cos * thrust) / (HALF_POLE * 4.0 / 3.0 - coupling * cos * cos);
        let rates = [velocity, thrust - coupling * spin_rate * cos, spin, spin_rate];
        self.state = std::array::from_fn(|i| self.state[i] + STEP_SECONDS * rates[i]);
        context.observe(&self.state.map(|value| value as f32))?;

        let fell = self.state[0].abs() > TRACK_END || self.state[2].abs() > FALLEN_ANGLE;
        let reward = match (self.sutton_barto_reward, fell) {
            (false, _) => 1.0,
            (true, false) => 0.0,
            (true, true) => -1.0,
        };
        Ok(Outcome::new(reward).terminate_if(fell))
    }

    fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        motion_state(state, &mut self.state)
    }

    fn render(&mut self) -> Result<Option<Frame>, EnvError> {
        let [position, _, angle, _] = self.state;
        let mut canvas = Canvas::new([-3.0, -0.7], [3.0, 1.5], 600);
        canvas.line([-3.0, -0.25], [3.0, -0.25], 0.015, GREY);
        for side in [-1.0, 1.0] {
            canvas.rectangle([side * TRACK_END, -0.25], [0.015, 0.08], RED);
            canvas.disc([position + side * 0.16, -0.17], 0.07, INK);
        }
        let pivot = [position, 0.05];
        canvas.rectangle([position, -0.03], [0.28, 0.11], BLUE);
        canvas.line(pivot, towards(pivot, angle, 2.0 * HALF_POLE), 0.04, YELLOW);
        canvas.disc(pivot, 0.03, INK);
        canvas.finish(1.0 / STEP_SECONDS)
    }
}
