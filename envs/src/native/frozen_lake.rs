//! A walk across slippery ice.

use serde::{Deserialize, Serialize};

use super::canvas::{Canvas, GREEN, GREY, INK, RED, square_at};
use super::check_index;
use crate::wrappers::TimeLimit;
use crate::{
    Context, Env, EnvConfig, EnvError, Frame, Outcome, Row, SettingError, Space, State, StateError,
};

const SMALL: &[&str] = &["SFFF", "FHFH", "FFFH", "HFFG"];
const LARGE: &[&str] = &[
    "SFFFFFFF", "FFFFFFFF", "FFFHFFFF", "FFFFFHFF", "FFFHFFFF", "FHHFFFHF", "FHFFHFHF", "FFFHFFFG",
];

/// `FrozenLake-v1`: cross a grid by going left (0), down (1), right (2) or up (3).
///
/// It observes the number of its square, and pays 1 at the goal. A hole ends the episode.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct FrozenLake {
    /// The time limit, at which an episode is truncated; 100 steps by default.
    pub max_episode_steps: Option<u64>,
    /// `"4x4"`, which is the default, or `"8x8"`.
    pub map_name: Option<String>,
    /// A map of one's own, as rows of `S` (start), `F` (frozen), `H` (hole) and `G` (goal).
    pub desc: Option<Vec<String>>,
    /// Whether a move may slip to either side; true by default.
    pub is_slippery: bool,
    /// The chance of not slipping; a third by default.
    pub success_rate: Option<f64>,
}

impl Default for FrozenLake {
    fn default() -> Self {
        Self {
            max_episode_steps: Some(100),
            map_name: None,
            desc: None,
            is_slippery: true,
            success_rate: None,
        }
    }
}

impl FrozenLake {
    pub(super) fn at(&self, square: usize) -> Result<impl Env + use<>, SettingError> {
        let rows: Vec<&str> = match (&self.desc, self.map_name.as_deref()) {
            (Some(_), Some(_)) => {
                return Err(SettingError::new("desc", "give `desc` or `map_name`, not both"));
            }
            (Some(rows), None) => rows.iter().map(String::as_str).collect(),
            (None, None | Some("4x4")) => SMALL.to_vec(),
            (None, Some("8x8")) => LARGE.to_vec(),
            (None, Some(other)) => {
                return Err(SettingError::new(
                    "map_name",
                    format!("must be \"4x4\" or \"8x8\", but is {other:?}"),
                ));
            }
        };
        let (squares, width) =
            (rows.concat().into_bytes(), rows.first().map_or(0, |row| row.len()));
        let starts: Vec<_> = (0..squares.len()).filter(|&at| squares[at] == b'S').collect();
        let well_formed = rows.iter().all(|row| row.len() == width)
            && squares.iter().all(|square| b"SFHG".contains(square));
        if !well_formed || starts.is_empty() {
            return Err(SettingError::new(
                "desc",
                "must be rows of equal length, of S, F, H and G, with an S",
            ));
        }
        let grip = match (self.is_slippery, self.success_rate) {
            (true, rate) => rate.unwrap_or(1.0 / 3.0),
            (false, None) => 1.0,
            (false, Some(_)) => {
                return Err(SettingError::new(
                    "success_rate",
                    "has no effect unless `is_slippery`",
                ));
            }
        };
        SettingError::check_range("success_rate", grip, 0.0..=1.0)?;
        Ok(Lake { squares, width, starts, grip, square })
    }
}

impl EnvConfig for FrozenLake {
    fn build(&self) -> Result<Box<dyn Env>, SettingError> {
        TimeLimit::apply(self.max_episode_steps, self.at(0)?)
    }

    fn may_hang(&self) -> bool {
        false
    }
}

struct Lake {
    squares: Vec<u8>,
    width: usize,
    starts: Vec<usize>,
    /// The chance of going the way that was chosen.
    grip: f64,
    square: usize,
}

impl Env for Lake {
    fn observation_space(&self) -> Space {
        Space::Discrete(self.squares.len() as u32)
    }

    fn action_space(&self) -> Space {
        Space::Discrete(4)
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        self.square = self.starts[context.rng().below(self.starts.len())];
        context.observe(&[self.square as u32])
    }

    fn step(&mut self, action: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        let turn = if context.rng().chance(self.grip) { 0 } else { 1 + 2 * context.rng().below(2) };
        let (at, width) = (self.square, self.width);
        self.square = match (action.discrete()? + turn) % 4 {
            0 if at % width > 0 => at - 1,
            1 if at + width < self.squares.len() => at + width,
            2 if at % width + 1 < width => at + 1,
            3 if at >= width => at - width,
            _ => at,
        };
        context.observe(&[self.square as u32])?;
        let here = self.squares[self.square];
        Ok(Outcome::new(f64::from(here == b'G')).terminate_if(matches!(here, b'G' | b'H')))
    }

    fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        state.value("square", &mut self.square)?;
        check_index(state, "square", self.square, 0..self.squares.len())
    }

    fn render(&mut self) -> Result<Option<Frame>, EnvError> {
        let mut canvas = Canvas::grid(self.squares.len() / self.width, self.width);
        for (square, kind) in self.squares.iter().enumerate() {
            let colour = match kind {
                b'S' => GREY,
                b'H' => INK,
                b'G' => GREEN,
                _ => [205, 228, 245],
            };
            canvas.rectangle(square_at(square, self.width), [0.475; 2], colour);
        }
        canvas.disc(square_at(self.square, self.width), 0.27, RED);
        canvas.finish(4.0)
    }
}
