//! Adds up the memory that a run will need, so that too much is refused before it is allocated.

use thorndike_envs::SettingError;

/// Two sums: what is certain to be allocated, which must fit, and what may be besides. They are
/// floats, because the products of absurd settings overflow any integer.
#[derive(Debug)]
pub(crate) struct Budget {
    limit: u64,
    /// What sets the limit, as the words before its size.
    pub source: String,
    reserved: f64,
    allowed: f64,
    /// Whether this is the first pass, which only adds up: large parts are then left unmade.
    pub is_dry_run: bool,
}

impl Budget {
    /// Runs `build` twice: a dry run to learn that it fits in `limit` bytes, and then the real one.
    pub fn with_dry_run<T, E>(limit: u64, build: impl Fn(Self) -> Result<T, E>) -> Result<T, E> {
        build(Self { is_dry_run: true, ..Self::new(limit) })?;
        build(Self::new(limit))
    }

    pub fn new(limit: u64) -> Self {
        Self { limit, source: "there is".into(), reserved: 0.0, allowed: 0.0, is_dry_run: false }
    }

    /// The bytes that are certain to be needed.
    pub fn reserved(&self) -> u64 {
        self.reserved as u64
    }

    /// The bytes that are left once the certain ones are taken.
    pub fn spare(&self) -> u64 {
        self.limit.saturating_sub(self.reserved())
    }

    /// The bytes that may be needed in the worst case.
    pub fn at_most(&self) -> u64 {
        (self.reserved + self.allowed) as u64
    }

    /// Reserves the product of `factors` in bytes, or blames `setting`.
    pub fn reserve(&mut self, setting: &str, factors: &[usize]) -> Result<(), SettingError> {
        self.reserved += product(factors);
        if self.reserved <= self.limit as f64 {
            return Ok(());
        }
        let [needed, limit] = [self.reserved, self.limit as f64].map(size);
        let source = &self.source;
        let problem = format!("the run would need {needed} of memory, and {source} {limit}");
        Err(SettingError::new(setting, problem))
    }

    pub fn refusal_by_the_system(&self, bytes: usize) -> SettingError {
        let (source, [needed, limit]) = (&self.source, [bytes as f64, self.limit as f64].map(size));
        let problem =
            format!("the system refuses the {needed} of memory that the transitions need");
        SettingError::new("", format!("{problem}; {source} {limit} for all of the run"))
    }

    /// A warning, if the worst case does not fit. `finals` bytes of it are final observations.
    pub fn warning(&self, finals: u64) -> Option<SettingError> {
        let [most, limit, finals] = [self.at_most(), self.limit, finals].map(|bytes| bytes as f64);
        let condition = match most - finals <= limit {
            true => {
                " if most of its steps are truncated, since each then keeps a final observation"
            }
            false => "",
        };
        let (source, [needed, there_is]) = (&self.source, [most, limit].map(size));
        let problem = format!(
            "the run may need up to {needed} of memory{condition}, and {source} {there_is}"
        );
        (most > limit).then(|| SettingError::new("", problem))
    }

    /// Counts the product of `factors` in bytes toward the worst case alone.
    pub fn allow(&mut self, factors: &[usize]) {
        self.allowed += product(factors);
    }
}

fn product(factors: &[usize]) -> f64 {
    factors.iter().map(|&factor| factor as f64).product()
}

fn size(bytes: f64) -> String {
    if bytes < 1e10 { format!("{:.0} MB", bytes / 1e6) } else { format!("{:.1} GB", bytes / 1e9) }
}
