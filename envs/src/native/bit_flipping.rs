//! The smallest task with goals (Andrychowicz et al., 2017).

use serde::{Deserialize, Serialize};

use super::canvas::{BLUE, Canvas, GREEN, GREY, square_at};
use super::check_index;
use crate::{
    Batch, Context, Env, EnvConfig, EnvError, Frame, GoalParts, Outcome, Row, SettingError, Space,
    State, StateError,
};

/// Turn a random string of bits into another, by flipping one in each step.
///
/// It observes both as floats, in `achieved_goal` and `desired_goal`. A step pays -1, or 0 if it
/// makes them equal, which ends the episode. An episode is truncated after `bits` steps.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct BitFlipping {
    /// The length of the strings; 15 by default.
    pub bits: usize,
    /// Whether an action is a float within ±1 for each bit, and flips all those that it makes
    /// positive; off by default.
    pub continuous: bool,
}

impl Default for BitFlipping {
    fn default() -> Self {
        Self { bits: 15, continuous: false }
    }
}

impl EnvConfig for BitFlipping {
    fn build(&self) -> Result<Box<dyn Env>, SettingError> {
        let Self { bits, continuous } = *self;
        SettingError::check_range("bits", bits, 1..=64)?;
        Ok(Box::new(BitFlippingEnv { bits, continuous, strings: [0, 1], steps: 0 }))
    }

    fn may_hang(&self) -> bool {
        false
    }
}

struct BitFlippingEnv {
    bits: usize,
    continuous: bool,
    /// The achieved and the desired, in the low bits.
    strings: [u64; 2],
    steps: usize,
}

fn outcome(is_achieved: bool) -> Outcome {
    Outcome::new(if is_achieved { 0.0 } else { -1.0 }).terminate_if(is_achieved)
}

impl BitFlippingEnv {
    fn observe(&self, context: &mut Context<'_>) -> Result<(), EnvError> {
        for (name, string) in [GoalParts::ACHIEVED, GoalParts::DESIRED].iter().zip(self.strings) {
            let floats: [f32; 64] = std::array::from_fn(|bit| (string >> bit & 1) as f32);
            context.observe_part(name, &floats[..self.bits])?;
        }
        Ok(())
    }
}

impl Env for BitFlippingEnv {
    fn observation_space(&self) -> Space {
        let string = || Space::array(&[self.bits], 0.0, 1.0);
        Space::dict([(GoalParts::ACHIEVED, string()), (GoalParts::DESIRED, string())])
    }

    fn action_space(&self) -> Space {
        match self.continuous {
            true => Space::array(&[self.bits], -1.0, 1.0),
            false => Space::Discrete(self.bits as u32),
        }
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        (self.strings, self.steps) = ([0; 2], 0);
        while self.strings[0] == self.strings[1] {
            self.strings = [(); 2].map(|()| context.rng().bits() >> (64 - self.bits));
        }
        self.observe(context)
    }

    fn step(&mut self, action: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        let flip = |(bit, &amount): (usize, &f32)| u64::from(amount > 0.0) << bit;
        self.strings[0] ^= match self.continuous {
            true => action.all().iter().enumerate().map(flip).sum(),
            false => 1u64 << action.discrete()?,
        };
        self.steps += 1;
        self.observe(context)?;
        let outcome = outcome(self.strings[0] == self.strings[1]);
        let outcome = outcome.truncate_if(self.steps >= self.bits);
        context.info("is_success", outcome.terminated.into());
        Ok(outcome)
    }

    fn compute_reward(
        &mut self,
        achieved: &Batch,
        desired: &Batch,
    ) -> Result<Vec<Outcome>, EnvError> {
        let is_achieved = |row| achieved.row(row).all::<f32>() == desired.row(row).all::<f32>();
        Ok((0..achieved.rows()).map(is_achieved).map(outcome).collect())
    }

    fn time_limit(&self) -> Option<u64> {
        Some(self.bits as u64)
    }

    fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        state.array("strings", &mut self.strings)?;
        state.value("steps", &mut self.steps)?;
        if self.strings.iter().any(|string| string >> (self.bits - 1) > 1) {
            return Err(state.refuse("strings", format!("they have over {} bits", self.bits)));
        }
        check_index(state, "steps", self.steps, 0..self.bits)
    }

    fn render(&mut self) -> Result<Option<Frame>, EnvError> {
        let mut canvas = Canvas::grid(2, self.bits);
        for (row, (string, set)) in self.strings.into_iter().zip([BLUE, GREEN]).enumerate() {
            for bit in 0..self.bits {
                let colour = if string >> bit & 1 == 1 { set } else { GREY };
                canvas.disc(square_at(row * self.bits + bit, self.bits), 0.4, colour);
            }
        }
        canvas.finish(4.0)
    }
}
