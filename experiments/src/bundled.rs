//! The experiment files that are built into the binaries.

use std::path::Path;

use crate::error::{Error, Result};
use crate::file::Document;

macro_rules! bundle {
    ($($folder:literal: $($name:literal),*;)*) => {
        &[$($(($name, include_str!(concat!($folder, $name, ".ron"))),)*)*]
    };
}

/// Each name, with its text.
pub(crate) const BUNDLED: &[(&str, &str)] = bundle! {
    "../": "dqn", "ppo", "sac", "dqn-catch", "ppo-memory", "ppo-taxi";
    "../zoo/": "dqn-acrobot", "dqn-mountain-car", "dqn-taxi", "ppo-acrobot", "ppo-mountain-car",
        "ppo-pendulum", "sac-mountain-car-continuous", "dqn-lunar-lander", "dqn-lunar-lander-long",
        "dqn-minatar-breakout", "ppo-hopper", "ppo-lunar-lander", "ppo-pong", "ppo-simple-spread",
        "self-play-connect-four", "self-play-tic-tac-toe", "sac-point-maze", "fast-ant",
        "fast-half-cheetah", "fast-hopper", "fast-humanoid", "fast-minatar-breakout", "fast-walker";
};

/// The file at `path` or, if there is none, the bundled experiment of that name.
pub(crate) fn find(path: &Path) -> Result<Document> {
    match BUNDLED.iter().find(|(name, _)| path.as_os_str() == *name) {
        Some((name, text)) if !path.is_file() => {
            Document::parse(&format!("the bundled {name}.ron"), text)
        }
        _ if path.extension().is_none() && !path.exists() => {
            let bundled = BUNDLED.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
            Err(Error::Input(format!(
                "{} is neither a file nor a bundled experiment ({bundled})",
                path.display()
            )))
        }
        _ => Document::load(path),
    }
}
