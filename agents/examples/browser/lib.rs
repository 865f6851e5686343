//! Connect Four against a policy, as a WebAssembly module. `game.mjs` calls it, and `index.html` is
//! the page. The manual's "Platforms" has the commands.
//!
//! A function that can fail returns -1, and leaves its message in the buffer.

use std::cell::RefCell;

use thorndike_agents::{Output, Player, Policy, Registry};
use thorndike_envs::game::Match;
use thorndike_envs::{EnvError, native::ConnectFour};

thread_local! {
    /// Bytes on their way in or out.
    static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    static TABLE: RefCell<Option<Table>> = const { RefCell::new(None) };
}

struct Table {
    game: Match,
    player: Player<'static>,
    /// The Q-values or the probabilities.
    ratings: Output,
}

impl Table {
    fn new(file: &[u8]) -> Result<Self, EnvError> {
        let policy = Policy::from_bytes(file, &Registry::standard_layers())?;
        let game = Match::new(ConnectFour::default(), 0)?;
        if !policy.accepts(game.observation(0).layout()) {
            return Err("the policy was not trained on Connect Four".into());
        }
        let has_q_values = policy.outputs().contains(&Output::QValues);
        let ratings = if has_q_values { Output::QValues } else { Output::Probabilities };
        Ok(Self { game, player: policy.into_player(1).with_outputs(&[ratings])?, ratings })
    }
}

fn status(result: Result<i32, EnvError>) -> i32 {
    result.unwrap_or_else(|error| {
        BUFFER.set(error.to_string().into_bytes());
        -1
    })
}

fn at_table(action: impl FnOnce(&mut Table) -> Result<i32, EnvError>) -> i32 {
    status(TABLE.with_borrow_mut(|table| action(table.as_mut().ok_or("no policy is loaded")?)))
}

// SAFETY: for each `no_mangle` below, no other symbol of the module has that name.

/// The length of the buffer.
#[unsafe(no_mangle)]
pub extern "C" fn buffer_len() -> usize {
    BUFFER.with_borrow(Vec::len)
}

/// The address of the buffer, once it has `len` bytes.
#[unsafe(no_mangle)]
pub extern "C" fn buffer(len: usize) -> *mut u8 {
    BUFFER.with_borrow_mut(|bytes| {
        bytes.resize(len, 0);
        bytes.as_mut_ptr()
    })
}

/// Reads the buffer as a policy's file, and begins a game.
#[unsafe(no_mangle)]
pub extern "C" fn load_policy() -> i32 {
    status(Table::new(&BUFFER.take()).map(|table| TABLE.set(Some(table))).map(|()| 0))
}

/// Begins another game.
#[unsafe(no_mangle)]
pub extern "C" fn new_game() -> i32 {
    at_table(|table| {
        table.player.restart(0);
        table.game.reset().map(|()| 0)
    })
}

/// The policy's column for the seat that is to move. It is not played.
#[unsafe(no_mangle)]
pub extern "C" fn choose() -> i32 {
    at_table(|Table { game, player, .. }| {
        let seat = *game.to_move().first().ok_or("the game is over")?;
        Ok(player.act(&game.observation(seat))?.values::<u32>()[0].cast_signed())
    })
}

/// How the last [`choose`] rated a column, or NaN if there was none.
#[unsafe(no_mangle)]
pub extern "C" fn rating(column: usize) -> f64 {
    let of = |table: &Table| table.player.output(table.ratings).ok()?.get(column).copied();
    TABLE.with_borrow(|table| table.as_ref().and_then(of)).unwrap_or(f64::NAN)
}

/// Plays a column. Gives 0 if the game goes on, 1 if the move won, and 2 for a draw.
#[unsafe(no_mangle)]
pub extern "C" fn play(column: u32) -> i32 {
    at_table(|Table { game, .. }| {
        game.play_discrete(column)?;
        Ok(match game.is_over() {
            false => 0,
            true if game.returns()[0] != 0.0 => 1,
            true => 2,
        })
    })
}
