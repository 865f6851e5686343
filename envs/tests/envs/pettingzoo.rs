//! The native games against those that `fixtures/record_pettingzoo.py` recorded from PettingZoo.

use serde::Deserialize;
use thorndike_envs::game::Match;
use thorndike_envs::native::{ConnectFour, TicTacToe};
use thorndike_envs::{EnvConfig, Space};

#[derive(Deserialize)]
struct Recorded {
    seats: Vec<String>,
    shape: Vec<usize>,
    games: Vec<Vec<Move>>,
}

/// What the seat saw has a digit for each entry.
#[derive(Deserialize)]
struct Move {
    seat: String,
    observation: String,
    mask: String,
    action: u32,
    rewards: Vec<f64>,
}

fn digits<T: ToString>(entries: &[T]) -> String {
    entries.iter().map(T::to_string).collect()
}

fn assert_matches(config: impl EnvConfig, name: &str) {
    let fixture: serde_json::Value =
        serde_json::from_str(include_str!("../fixtures/pettingzoo.json")).unwrap();
    let recorded = Recorded::deserialize(&fixture[name]).unwrap();
    let mut game = Match::new(config, 0).unwrap();
    assert_eq!(game.seat_names(), recorded.seats);
    let first = game.observation(0);
    let board = &first.layout().leaves()[0].space;
    assert!(matches!(board, Space::Box(bounds) if bounds.shape == recorded.shape), "{board}");
    assert!(!recorded.games.is_empty());

    for (number, moves) in recorded.games.iter().enumerate() {
        for (turn, expected) in moves.iter().enumerate() {
            let place = format!("move {turn} of game {number}");
            let seat = recorded.seats.iter().position(|seat| *seat == expected.seat).unwrap();
            assert_eq!(game.to_move(), [seat], "{place}");
            let seen = game.observation(seat);
            let board = seen.row(0).part::<f32>("observation").unwrap();
            assert_eq!(digits(board), expected.observation, "{place}");
            let mask = seen.row(0).part::<u8>("action_mask").unwrap();
            assert_eq!(digits(mask), expected.mask, "{place}");
            game.play_discrete(expected.action).unwrap();
            assert_eq!(game.rewards(), expected.rewards, "{place}");
        }
        assert!(game.is_over(), "game {number}");
        game.reset().unwrap();
    }
}

#[test]
fn tic_tac_toe_matches_move_for_move() {
    assert_matches(TicTacToe::default(), "TicTacToe");
}

#[test]
fn connect_four_matches_move_for_move() {
    assert_matches(ConnectFour::default(), "ConnectFour");
}
