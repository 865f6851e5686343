//! The envs and wrappers that are built in.

use thorndike_envs::{native, wrappers};

use super::Registry;

impl Registry {
    pub(crate) fn with_standard_envs(self) -> Self {
        let registry = self
            .env::<native::CartPole>()
            .env::<native::Acrobot>()
            .env::<native::MountainCar>()
            .env::<native::MountainCarContinuous>()
            .env::<native::Pendulum>()
            .env::<native::FrozenLake>()
            .env::<native::Taxi>()
            .env::<native::Catch>()
            .env::<native::BitFlipping>()
            .env::<native::TicTacToe>()
            .env::<native::ConnectFour>()
            .wrapper::<wrappers::TimeLimit>()
            .wrapper::<wrappers::ActionRepeat>()
            .wrapper::<wrappers::ClipReward>()
            .wrapper::<wrappers::HideObservation>();
        #[cfg(any(unix, windows))]
        let registry = registry
            .env::<thorndike_envs::gymnasium::Gymnasium>()
            .env::<thorndike_envs::gymnasium::PettingZoo>();
        registry
    }
}
