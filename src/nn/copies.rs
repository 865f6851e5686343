//! Where a parameter's numbers are kept.
//!
//! Reading what another core has just written is several times slower than reading a core's own
//! cache. So a parameter is updated by the thread that computed its gradient. If two threads each
//! computed half, each keeps a replica and takes the same step, and only gradients cross.

use crate::backend::cpu::Threads;
use crate::error::Result;
use crate::raw::Raw;

/// The threads that update a parameter: one for its first copy, and perhaps a later one for a replica.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Homes {
    pub first: u16,
    pub replica: Option<u16>,
}

/// They always hold the same bits, and are the same leaf to autodiff.
pub(crate) struct Copies {
    first: Raw,
    replica: Option<Raw>,
    homes: Homes,
}

impl From<Raw> for Copies {
    fn from(first: Raw) -> Self {
        Self { first, replica: None, homes: Homes::default() }
    }
}

impl Copies {
    #[inline]
    pub fn first(&self) -> &Raw {
        &self.first
    }

    /// The one for this thread to read.
    #[inline]
    pub fn nearest(&self) -> &Raw {
        match (&self.replica, self.homes.replica) {
            (Some(replica), Some(home)) if Threads::home() >= home => replica,
            _ => &self.first,
        }
    }

    pub fn homes(&self) -> Homes {
        self.homes
    }

    pub fn all(&self) -> impl Iterator<Item = &Raw> {
        [&self.first].into_iter().chain(&self.replica)
    }

    /// One to write, after dropping any other.
    pub fn only(&mut self) -> &mut Raw {
        (self.replica, self.homes) = (None, Homes::default());
        &mut self.first
    }

    /// One for each of `homes`. The caller must change all alike.
    pub fn at(&mut self, homes: Homes) -> Result<impl Iterator<Item = (u16, &mut Raw)>> {
        // Other cores read these fields, so they are written only to change them.
        if homes != self.homes {
            self.replica = homes.replica.map(|_| self.first.replica()).transpose()?;
            self.homes = homes;
        }
        Ok([(homes.first, &mut self.first)]
            .into_iter()
            .chain(homes.replica.zip(self.replica.as_mut())))
    }
}
