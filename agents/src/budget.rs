//! Adds up the memory that a run will need, so that too much is refused before it is allocated.

use thorndike_envs::SettingError;

#[derive(Debug)]
pub(crate) struct Budget {
    limit: u64,
    /// A float, because the products of absurd settings overflow any integer.
    reserved: f64,
    /// Whether this is the first pass, which only adds up: large parts are then left unmade.
    pub is_rehearsal: bool,
}

impl Budget {
    /// Runs `build` twice: to learn that all of it fits in `limit` bytes, and then in earnest.
    pub fn rehearsed<T, E>(limit: u64, build: impl Fn(Self) -> Result<T, E>) -> Result<T, E> {
        build(Self { limit, reserved: 0.0, is_rehearsal: true })?;
        build(Self::new(limit))
    }

    pub fn new(limit: u64) -> Self {
        Self { limit, reserved: 0.0, is_rehearsal: false }
    }

    pub fn reserved(&self) -> u64 {
        self.reserved as u64
    }

    /// Reserves the product of `factors` in bytes, or blames `setting`.
    pub fn reserve(&mut self, setting: &str, factors: &[usize]) -> Result<(), SettingError> {
        self.reserved += factors.iter().map(|&factor| factor as f64).product::<f64>();
        if self.reserved <= self.limit as f64 {
            return Ok(());
        }
        let [needed, limit] = [self.reserved, self.limit as f64].map(|bytes| bytes / 1e9);
        let problem =
            format!("the run would need {needed:.1} GB of memory, and there is {limit:.1} GB");
        Err(SettingError::new(setting, problem))
    }
}
