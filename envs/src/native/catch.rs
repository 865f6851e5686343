//! The smallest task on pixels.

use serde::{Deserialize, Serialize};

use super::canvas::{BLUE, Canvas, RED, square_at};
use super::check_index;
use crate::{
    Context, Env, EnvConfig, EnvError, Frame, Outcome, Row, SettingError, Space, State, StateError,
};

/// Catch a falling ball by moving a paddle left (0), not at all (1) or right (2).
///
/// It observes a one-channel image in which both are lit, and pays 1 for a catch and -1 for a miss.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Catch {
    /// The image's height; 10 by default.
    pub rows: usize,
    /// The image's width; 5 by default.
    pub columns: usize,
}

impl Default for Catch {
    fn default() -> Self {
        Self { rows: 10, columns: 5 }
    }
}

impl EnvConfig for Catch {
    fn build(&self) -> Result<Box<dyn Env>, SettingError> {
        let Self { rows, columns } = *self;
        SettingError::check_range("rows", rows, 2..=512)?;
        SettingError::check_range("columns", columns, 1..=512)?;
        Ok(Box::new(CatchEnv {
            rows,
            columns,
            ball: 0,
            paddle: (rows - 1) * columns,
            screen: vec![0; rows * columns],
        }))
    }

    fn may_hang(&self) -> bool {
        false
    }
}

struct CatchEnv {
    rows: usize,
    columns: usize,
    /// Pixels, numbered row by row.
    ball: usize,
    paddle: usize,
    screen: Vec<u8>,
}

impl CatchEnv {
    fn bottom_left(&self) -> usize {
        (self.rows - 1) * self.columns
    }

    fn observe(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        self.screen.fill(0);
        self.screen[self.ball] = 255;
        self.screen[self.paddle] = 255;
        context.observe(&self.screen)
    }
}

impl Env for CatchEnv {
    fn observation_space(&self) -> Space {
        Space::Image([1, self.rows, self.columns])
    }

    fn action_space(&self) -> Space {
        Space::Discrete(3)
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        self.ball = context.rng().below(self.columns);
        self.paddle = self.bottom_left() + self.columns / 2;
        self.observe(context)
    }

    fn step(&mut self, action: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        self.paddle =
            (self.paddle + action.discrete()? - 1).clamp(self.bottom_left(), self.screen.len() - 1);
        self.ball += self.columns;
        self.observe(context)?;
        let landed = self.ball >= self.bottom_left();
        let reward = if self.ball == self.paddle {
            1.0
        } else if landed {
            -1.0
        } else {
            0.0
        };
        Ok(Outcome::new(reward).terminate_if(landed))
    }

    fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        state.value("ball", &mut self.ball)?;
        state.value("paddle", &mut self.paddle)?;
        check_index(state, "ball", self.ball, 0..self.bottom_left())?;
        check_index(state, "paddle", self.paddle, self.bottom_left()..self.screen.len())
    }

    fn render(&mut self) -> Result<Option<Frame>, EnvError> {
        let mut canvas = Canvas::grid(self.rows, self.columns);
        canvas.rectangle(square_at(self.paddle, self.columns), [0.5, 0.25], BLUE);
        canvas.disc(square_at(self.ball, self.columns), 0.4, RED);
        canvas.finish(10.0)
    }
}
