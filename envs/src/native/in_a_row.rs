//! Games that are won by a line of pieces: tic-tac-toe and Connect Four.

use serde::{Deserialize, Serialize};

use super::canvas::{BLUE, Canvas, GREY, PAPER, RED, YELLOW, square_at};
use super::check_index;
use crate::game::{Game, GameConfig, GameContext, Moves, Seat};
use crate::{Context, EnvError, Frame, SettingError, Space, State, StateError};

/// PettingZoo's `tictactoe_v3`. An action is a square, numbered row by row.
///
/// A seat observes `[3, 3, 2]` planes of its own marks and the other's, and a mask. A win pays 1
/// and costs the loser 1.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TicTacToe {}

/// PettingZoo's `connect_four_v3`. An action is a column.
///
/// A seat observes `[6, 7, 2]` planes of its own pieces and the other's, top row first, and a mask.
/// A win pays 1 and costs the loser 1.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ConnectFour {}

impl GameConfig for TicTacToe {
    fn build_game(&self) -> Result<Box<dyn Game>, SettingError> {
        let seats = ["player_1", "player_2"];
        Ok(InARow::boxed(Rules { rows: 3, columns: 3, line: 3, has_gravity: false, seats }))
    }

    fn may_hang(&self) -> bool {
        false
    }
}

impl GameConfig for ConnectFour {
    fn build_game(&self) -> Result<Box<dyn Game>, SettingError> {
        let seats = ["player_0", "player_1"];
        Ok(InARow::boxed(Rules { rows: 6, columns: 7, line: 4, has_gravity: true, seats }))
    }

    fn may_hang(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy)]
struct Rules {
    rows: usize,
    columns: usize,
    /// The pieces in a winning line.
    line: usize,
    /// Whether a piece falls to the lowest empty square of its column.
    has_gravity: bool,
    seats: [&'static str; 2],
}

const MOST_SQUARES: usize = 42;
const EMPTY: u8 = 0;

struct InARow {
    rules: Rules,
    /// Row by row from the top: `EMPTY`, or one more than the seat whose piece it is.
    squares: Vec<u8>,
    mover: usize,
}

impl InARow {
    fn boxed(rules: Rules) -> Box<dyn Game> {
        Box::new(Self { rules, squares: vec![EMPTY; rules.rows * rules.columns], mover: 0 })
    }

    /// Either way, an action is legal if the square of its own number is empty.
    fn action_count(&self) -> usize {
        if self.rules.has_gravity { self.rules.columns } else { self.squares.len() }
    }

    fn completes_line(&self, square: usize) -> bool {
        let Rules { rows, columns, line, .. } = self.rules;
        let run = |down: isize, right: isize| {
            let is_own = |distance: &isize| {
                let row = (square / columns).wrapping_add_signed(down * distance);
                let column = (square % columns).wrapping_add_signed(right * distance);
                row < rows
                    && column < columns
                    && self.squares[row * columns + column] == self.squares[square]
            };
            (1..).take_while(is_own).count()
        };
        let directions = [(0, 1), (1, 0), (1, 1), (1, -1)];
        directions
            .into_iter()
            .any(|(down, right)| 1 + run(down, right) + run(-down, -right) >= line)
    }
}

impl Game for InARow {
    fn seats(&self) -> Vec<Seat> {
        let Rules { rows, columns, seats, .. } = self.rules;
        let observations = Space::dict([
            ("observation", Space::array_channels_last(&[rows, columns, 2], 0.0, 1.0)),
            ("action_mask", Space::Mask(self.action_count())),
        ]);
        let actions = Space::Discrete(self.action_count() as u32);
        seats.map(|name| Seat::new(name, observations.clone(), actions.clone())).into()
    }

    fn reset(&mut self, context: &mut GameContext<'_>) -> Result<(), EnvError> {
        self.squares.fill(EMPTY);
        self.mover = 0;
        context.give_turn(0);
        Ok(())
    }

    fn step(&mut self, moves: Moves<'_>, context: &mut GameContext<'_>) -> Result<(), EnvError> {
        let (mover, other) = (self.mover, 1 - self.mover);
        let action = moves.of(mover).discrete()?;
        let depth = if self.rules.has_gravity { self.rules.rows } else { 1 };
        let mut lowest_first = (0..depth).rev().map(|row| row * self.rules.columns + action);
        let square = lowest_first.find(|&square| self.squares[square] == EMPTY);
        let square = square.ok_or("there is no room for the piece")?;
        (self.squares[square], self.mover) = (mover as u8 + 1, other);
        if self.completes_line(square) {
            context.reward(mover, 1.0);
            context.reward(other, -1.0);
            context.end();
        } else if self.squares[..self.action_count()].contains(&EMPTY) {
            context.give_turn(other);
        } else {
            context.end();
        }
        Ok(())
    }

    fn observe(&self, seat: usize, context: &mut Context<'_>) -> Result<(), EnvError> {
        let (mut planes, mut mask) = ([[0.0f32; 2]; MOST_SQUARES], [0u8; MOST_SQUARES]);
        let pieces = [seat as u8 + 1, 2 - seat as u8];
        for ((pair, legal), &square) in planes.iter_mut().zip(&mut mask).zip(&self.squares) {
            *pair = pieces.map(|piece| (square == piece).into());
            *legal = (square == EMPTY).into();
        }
        context.observe(planes[..self.squares.len()].as_flattened())?;
        context.observe(&mask[..self.action_count()])
    }

    fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        state.array("squares", &mut self.squares)?;
        state.value("mover", &mut self.mover)?;
        let highest = self.squares.iter().max().map_or(0, |&square| square.into());
        check_index(state, "squares", highest, 0..3)?;
        check_index(state, "mover", self.mover, 0..2)
    }

    fn render(&mut self) -> Result<Option<Frame>, EnvError> {
        let Rules { rows, columns, has_gravity, .. } = self.rules;
        let mut canvas = Canvas::grid(rows, columns);
        let whole = [columns as f64, rows as f64];
        canvas.rectangle([0.0, 0.0], whole, if has_gravity { BLUE } else { GREY });
        for (index, &square) in self.squares.iter().enumerate() {
            let centre @ [x, y] = square_at(index, columns);
            if has_gravity {
                canvas.disc(centre, 0.4, [PAPER, RED, YELLOW][usize::from(square)]);
                continue;
            }
            canvas.rectangle(centre, [0.48, 0.48], PAPER);
            if square == 1 {
                for rise in [-0.25, 0.25] {
                    canvas.line([x - 0.25, y - rise], [x + 0.25, y + rise], 0.05, RED);
                }
            } else if square == 2 {
                canvas.disc(centre, 0.33, BLUE);
                canvas.disc(centre, 0.23, PAPER);
            }
        }
        canvas.finish(2.0)
    }
}
