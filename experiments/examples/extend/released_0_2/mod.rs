//! A user's program against what release 0.2 added. Whatever is here must keep compiling and
//! passing as it stands. Weights and scores may change between versions, so none is written down.

mod agent;
mod batch_env;
mod extras;
mod game;
mod own_loop;
mod policy;
mod settings;

use thorndike::agents::{Player, PlayerState};

type Checked<T = ()> = Result<T, thorndike::envs::EnvError>;

const _: fn() = || {
    fn is_shareable<T: Send + Sync + 'static>() {}
    is_shareable::<(Player<'static>, PlayerState, thorndike::RunError)>();
};
