//! What an env is lent for one call: random numbers, and places to write.

use crate::{Batch, Entry, EnvError, Info, Leaf, Rng, Row};

/// An env's connection to whatever is running it.
#[derive(Debug)]
pub struct Context<'a> {
    rng: &'a mut Rng,
    infos: &'a mut Vec<Info>,
    /// The env's index, which its infos bear.
    env: usize,
    observations: &'a mut Batch,
    row: usize,
    /// A bit for each leaf that has been written.
    written: u64,
}

impl<'a> Context<'a> {
    #[inline]
    pub(crate) fn new(
        rng: &'a mut Rng,
        infos: &'a mut Vec<Info>,
        env: usize,
        observations: &'a mut Batch,
        row: usize,
    ) -> Self {
        Self { rng, infos, env, observations, row, written: 0 }
    }

    /// This env's own random numbers. An env that uses no others is reproducible.
    #[inline]
    pub fn rng(&mut self) -> &mut Rng {
        self.rng
    }

    /// Writes the observation or, in a dict, its only part of this type.
    #[inline(always)]
    pub fn observe<T: Entry>(&mut self, values: &[T]) -> Result<(), EnvError> {
        self.write(None, values)
    }

    /// Writes the part of a dict observation that has this dotted name.
    pub fn observe_part<T: Entry>(&mut self, name: &str, values: &[T]) -> Result<(), EnvError> {
        self.write(Some(name), values)
    }

    /// The observation as it stands, for a wrapper to read.
    pub fn observation(&self) -> Row<'_> {
        self.observations.row(self.row)
    }

    /// The observation's entries of type `T` as they stand, for a wrapper to change.
    #[inline]
    pub fn observation_mut<T: Entry>(&mut self) -> &mut [T] {
        self.observations.row_mut(self.row)
    }

    /// Runs `call` with its observation going to the first row of `inner` instead. A wrapper
    /// that changes the observation space reads it there, and then writes its own.
    pub fn capture<R>(
        &mut self,
        inner: &mut Batch,
        call: impl FnOnce(&mut Context<'_>) -> Result<R, EnvError>,
    ) -> Result<R, EnvError> {
        let mut context = Context::new(self.rng, self.infos, self.env, inner, 0);
        let result = call(&mut context)?;
        context.check_written()?;
        inner.layout().check("observation", inner.row(0)).map(|()| result)
    }

    /// Reports a number, like an entry of Gymnasium's `info`. Its mean over steps is logged as
    /// `env/<name>`, and over episodes' last steps as `episode/<name>`. `is_success` gives a success rate.
    pub fn info(&mut self, name: impl Into<std::borrow::Cow<'static, str>>, value: f64) {
        self.infos.push(Info { name: name.into(), value, env: self.env });
    }

    /// Inlined, so that a small array is copied without a call.
    #[inline(always)]
    fn write<T: Entry>(&mut self, name: Option<&str>, values: &[T]) -> Result<(), EnvError> {
        let layout = self.observations.layout();
        let position = layout.find::<T>(name)?;
        let leaf = &layout.leaves()[position];
        if leaf.range.len() != values.len() {
            return Err(wrong_count(values.len(), leaf));
        }
        let start = leaf.range.start;
        self.observation_mut()[start..][..values.len()].copy_from_slice(values);
        self.written |= 1 << position;
        Ok(())
    }

    /// Writes the whole observation.
    pub(crate) fn observe_row(&mut self, observation: Row<'_>) -> Result<(), EnvError> {
        let (own, given) = (self.observations.layout(), observation.layout());
        if !own.has_the_widths_of(given) {
            return Err(format!("{} was observed for {}", given.space(), own.space()).into());
        }
        self.written = u64::MAX;
        self.observations.set_row(self.row, observation);
        Ok(())
    }

    /// Checks that every part of the observation was written.
    #[inline(always)]
    pub(crate) fn check_written(&self) -> Result<(), EnvError> {
        let unwritten =
            self.observations.layout().leaves().get(self.written.trailing_ones() as usize);
        unwritten.map_or(Ok(()), |leaf| Err(not_written(leaf)))
    }
}

#[cold]
fn wrong_count(count: usize, leaf: &Leaf) -> EnvError {
    format!("{count} values were observed for {}", leaf.space).into()
}

#[cold]
fn not_written(leaf: &Leaf) -> EnvError {
    match leaf.name.as_str() {
        "" => "no observation was written".into(),
        name => format!("the observation's part `{name}` was not written").into(),
    }
}
