//! Saving and loading through one description, so that the two cannot drift apart.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Why state could not be saved or loaded.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct StateError(String);

impl StateError {
    /// An error with this message.
    pub fn new(problem: impl Display) -> Self {
        Self(problem.to_string())
    }
}

/// Names everything that changes during a run. One method serves both directions: when saving,
/// each call reads its argument, and when loading, it overwrites it.
///
/// A save may run the method more than once, and must find the same state each time.
///
/// ```
/// use thorndike_envs::{Snapshot, State, StateError};
///
/// struct Walker { position: f64, trail: Vec<u32> }
///
/// impl Walker {
///     fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
///         state.value("position", &mut self.position)?;
///         state.list("trail", &mut self.trail)
///     }
/// }
///
/// let mut walker = Walker { position: 2.5, trail: vec![4, 1] };
/// let mut snapshot = Snapshot::default();
/// walker.state(&mut State::saving(&mut snapshot))?;
///
/// let mut twin = Walker { position: 0.0, trail: Vec::new() };
/// twin.state(&mut State::loading(&mut snapshot))?;
/// assert_eq!((twin.position, twin.trail), (2.5, vec![4, 1]));
/// # Ok::<(), StateError>(())
/// ```
pub struct State<'a> {
    store: Store<'a>,
    /// The dotted names around the present entry, each followed by its dot.
    prefix: String,
    losses: Vec<String>,
    doubts: Vec<String>,
}

enum Store<'a> {
    Saving(&'a mut dyn StateWriter),
    Loading(&'a mut dyn StateReader),
}

/// Where saved entries go.
pub trait StateWriter {
    /// Takes one entry: `bytes` are its elements, each of this type. A name that comes twice is an error.
    fn write(&mut self, name: &str, kind: NumberKind, bytes: &[u8]) -> Result<(), StateError>;
}

/// Where loaded entries come from.
pub trait StateReader {
    /// What is saved under `name`, if anything.
    fn find(&self, name: &str) -> Option<SavedEntry>;

    /// Fills `bytes`, which have the size that [`Self::find`] gave.
    fn read(&mut self, name: &str, bytes: &mut [u8]) -> Result<(), StateError>;
}

/// What a [`StateReader`] has under one name.
#[derive(Clone, Debug)]
pub struct SavedEntry {
    kind: NumberKind,
    bytes: usize,
}

impl SavedEntry {
    /// Elements of this type, which take `bytes` in all.
    pub fn new(kind: NumberKind, bytes: usize) -> Self {
        Self { kind, bytes }
    }
}

/// What arrays of state are made of: `u8`, `u32`, `u64`, `f32` and `f64`.
pub trait Number: private::Plain {}

mod private {
    pub trait Plain: bytemuck::Pod {
        const KIND: super::NumberKind;
    }
}

macro_rules! numbers {
    ($($kind:ident: $type:ty),*) => {
        /// The type of an entry's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum NumberKind {
            $(#[doc = concat!("`", stringify!($type), "`")] $kind),*
        }

        $(
            impl Number for $type {}

            impl private::Plain for $type {
                const KIND: NumberKind = NumberKind::$kind;
            }
        )*
    };
}

numbers!(U8: u8, U32: u32, U64: u64, F32: f32, F64: f64);

impl<'a> State<'a> {
    /// Saves whatever is described to it.
    pub fn saving(to: &'a mut dyn StateWriter) -> Self {
        Self::new(Store::Saving(to))
    }

    /// Loads whatever is described to it.
    pub fn loading(from: &'a mut dyn StateReader) -> Self {
        Self::new(Store::Loading(from))
    }

    fn new(store: Store<'a>) -> Self {
        Self { store, prefix: String::new(), losses: Vec::new(), doubts: Vec::new() }
    }

    /// Whether values are being overwritten. What follows from them can then be worked out again.
    pub fn is_loading(&self) -> bool {
        matches!(self.store, Store::Loading(_))
    }

    /// Whether to describe the entry `name`: always when saving, and when loading only if it was
    /// saved. Ask before an entry that earlier versions lacked, so that their state still loads.
    ///
    /// ```
    /// # use thorndike_envs::{Snapshot, State};
    /// let (mut old, mut laps) = (Snapshot::default(), 3u32);
    /// assert!(!State::loading(&mut old).has("laps"));
    /// State::saving(&mut old).value("laps", &mut laps)?;
    /// assert!(State::loading(&mut old).has("laps"));
    /// # Ok::<(), thorndike_envs::StateError>(())
    /// ```
    pub fn has(&self, name: &str) -> bool {
        match &self.store {
            Store::Saving(_) => true,
            Store::Loading(reader) => reader.find(&self.path(name)).is_some(),
        }
    }

    /// Anything that serde can handle. Floats keep their bits.
    pub fn value<T: Serialize + DeserializeOwned>(
        &mut self,
        name: &str,
        value: &mut T,
    ) -> Result<(), StateError> {
        let mut bytes = Vec::new();
        if self.is_loading() {
            self.list(name, &mut bytes)?;
            *value = ciborium::from_reader(&*bytes).map_err(|error| match error {
                ciborium::de::Error::Semantic(_, problem) => self.refuse(name, problem),
                other => self.refuse(name, other),
            })?;
            Ok(())
        } else {
            ciborium::into_writer(value, &mut bytes).map_err(|error| self.refuse(name, error))?;
            self.array(name, &mut bytes)
        }
    }

    /// Numbers whose count is known. They are not copied on the way, so they may be many.
    pub fn array<T: Number>(&mut self, name: &str, values: &mut [T]) -> Result<(), StateError> {
        if let Some(count) = self.saved_count::<T>(name)?.filter(|&count| count != values.len()) {
            let problem = format!("it has {count} numbers, and {} are needed", values.len());
            return Err(self.refuse(name, problem));
        }
        let (name, bytes) = (self.path(name), bytemuck::cast_slice_mut(values));
        match &mut self.store {
            Store::Saving(writer) => writer.write(&name, T::KIND, bytes),
            Store::Loading(reader) => reader.read(&name, bytes),
        }
    }

    /// Like [`Self::array`], for numbers whose count changes.
    pub fn list<T: Number>(&mut self, name: &str, values: &mut Vec<T>) -> Result<(), StateError> {
        if let Some(count) = self.saved_count::<T>(name)? {
            values.resize(count, T::zeroed());
        }
        self.array(name, values)
    }

    /// Puts `name` and a dot before the names that `describe` uses.
    pub fn within<R>(&mut self, name: &str, describe: impl FnOnce(&mut Self) -> R) -> R {
        let outer = self.prefix.len();
        self.prefix.extend([name, "."]);
        let result = describe(self);
        self.prefix.truncate(outer);
        result
    }

    /// An error about the entry `name`, such as a loaded value that is out of range.
    pub fn refuse(&self, name: &str, problem: impl Display) -> StateError {
        StateError(format!("`{}`: {problem}", self.path(name)))
    }

    /// Reports that something could not be kept, so that the run will not go on exactly as an
    /// unbroken one would have. The user is warned, and the run's summary records it.
    pub fn lose(&mut self, what: impl Display) {
        let what = what.to_string();
        if !self.losses.contains(&what) {
            self.losses.push(what);
        }
    }

    /// What [`Self::lose`] was told.
    pub fn losses(&self) -> &[String] {
        &self.losses
    }

    /// For an env: reports that something may not have been kept. As with [`Self::lose`], the user
    /// is warned and the summary records it, but the episode goes on.
    pub fn mark_inexact(&mut self, what: impl Display) {
        self.doubts.push(what.to_string());
    }

    pub(crate) fn doubts(&self) -> &[String] {
        &self.doubts
    }

    fn path(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    /// `None` when saving.
    fn saved_count<T: Number>(&self, name: &str) -> Result<Option<usize>, StateError> {
        let Store::Loading(reader) = &self.store else { return Ok(None) };
        match reader.find(&self.path(name)) {
            Some(SavedEntry { kind, bytes }) if kind == T::KIND && bytes % size_of::<T>() == 0 => {
                Ok(Some(bytes / size_of::<T>()))
            }
            Some(SavedEntry { kind, .. }) => {
                Err(self.refuse(name, format!("it is {kind:?}, not {:?}", T::KIND)))
            }
            None => Err(self.refuse(name, "it is missing")),
        }
    }
}

impl fmt::Debug for State<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("State").field("is_loading", &self.is_loading()).finish_non_exhaustive()
    }
}

/// Saved state, in memory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot(BTreeMap<String, (NumberKind, serde_bytes::ByteBuf)>);

impl StateWriter for Snapshot {
    fn write(&mut self, name: &str, kind: NumberKind, bytes: &[u8]) -> Result<(), StateError> {
        match self.0.insert(name.to_owned(), (kind, bytes.to_vec().into())) {
            Some(_) => Err(StateError(format!("`{name}`: two parts of the state have this name"))),
            None => Ok(()),
        }
    }
}

impl StateReader for Snapshot {
    fn find(&self, name: &str) -> Option<SavedEntry> {
        self.0.get(name).map(|(kind, bytes)| SavedEntry::new(*kind, bytes.len()))
    }

    fn read(&mut self, name: &str, bytes: &mut [u8]) -> Result<(), StateError> {
        let saved = self.0.get(name).filter(|(_, saved)| saved.len() == bytes.len());
        let (_, saved) = saved.ok_or_else(|| StateError(format!("`{name}`: it is missing")))?;
        bytes.copy_from_slice(saved);
        Ok(())
    }
}
