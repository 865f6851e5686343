//! A batch of Python envs in its server: making it, calling it and closing it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde::Deserialize;
use serde_json::{Value, json};

use super::pool::{Lease, Pool};
use super::process::TIME_TO_CLOSE;
use super::wire::{Call, Failure};
use crate::{Copies, Layout, Purpose, SettingError, Space};

#[derive(Deserialize)]
pub(super) struct Description {
    /// The observations' and the actions', of the first copy and of any that differs from it.
    pub spaces: Vec<[Space; 2]>,
    pub time_limit: Option<u64>,
    /// `None` if it takes a reset to find out.
    is_masked: Option<bool>,
    pub has_state_dict: bool,
    pub is_vector: bool,
    /// A game's, each with its name. Any other env has none.
    #[serde(default)]
    pub seats: Vec<(String, [Space; 2])>,
    #[serde(default)]
    pub is_simultaneous: bool,
    warnings: Vec<String>,
}

/// The batch in its server.
pub(super) struct Remote {
    pub id: usize,
    pub lease: Lease,
    pub copies: Copies,
}

impl Remote {
    /// Also gives whether its observations come with masks.
    pub fn make(
        settings: &Value,
        copies: &Copies,
        pool: &Pool,
    ) -> Result<(Self, Description, bool), SettingError> {
        // A copy that is played is never probed: a spare one is, and is closed first. A failure
        // is left for the first reset to meet and report.
        let recorded = recorded_mask(copies).filter(|_| copies.purpose() == Purpose::Evaluation);
        let mut known = pool.is_masked();
        let mut made = None;
        if known.is_none() && recorded.is_none() {
            let (spare, description) = Self::request(settings, &copies.only(0), pool, true)?;
            *known = description.is_masked.or_else(|| spare.find_mask().ok());
            let is_usable = copies.purpose() == Purpose::Spare || description.is_masked.is_some();
            made = (is_usable && copies.count() == 1).then_some((spare, description));
        }
        let found = known.or(recorded);
        drop(known);
        let (remote, description) = made.map_or_else(
            || Self::request(settings, copies, pool, copies.purpose() == Purpose::Spare),
            Ok,
        )?;
        let is_masked = description.is_masked.or(found).unwrap_or(false);
        remote.call(Call::UseMask, &json!([is_masked]))?;
        Ok((remote, description, is_masked))
    }

    fn request(
        settings: &Value,
        copies: &Copies,
        pool: &Pool,
        is_spare: bool,
    ) -> Result<(Self, Description), SettingError> {
        static NEXT_ID: AtomicUsize = AtomicUsize::new(0);

        let (lease, rows) = (pool.lease(copies)?, 0..copies.count());
        let sender = pool.host.as_ref().filter(|host| !host.is_own_thread());
        let sent = sender.map(|host| host.pack(&settings.to_string())).transpose();
        let sent = sent.map_err(|problem| SettingError::new("", problem))?;
        let remote = Self { id: NEXT_ID.fetch_add(1, Relaxed), lease, copies: copies.clone() };
        let request = json!({
            "settings": settings,
            "indices": Vec::from_iter(rows.clone().map(|row| copies.index(row))),
            "seeds": Vec::from_iter(rows.map(|row| copies.seed(row))),
            "sent": sent,
            "is_spare": is_spare,
            "is_rendering": copies.is_rendering(),
            "grid_axes": copies.grid_axes(),
            "has_spare_core": copies.has_spare_core(),
            "recorded_mask": recorded_mask(copies),
        });
        let answer = remote.call(Call::Make, &json!([request]))?;
        // By way of `Value`, a limit that is too large for f32 becomes infinite.
        let description = serde_json::from_slice(&answer).and_then(serde_json::from_value);
        let description: Description = description.map_err(|error| {
            SettingError::new("", format!("its spaces cannot be used: {error}"))
        })?;
        description.warnings.iter().for_each(|warning| copies.warn(warning));
        Ok((remote, description))
    }

    /// Any call but a step or a reset, whose speed does not matter. `request` lists its arguments.
    pub fn call(&self, call: Call, request: &Value) -> Result<Vec<u8>, Failure> {
        self.call_with(call, |bytes| bytes.extend(request.to_string().bytes()))
    }

    /// `request` appends the bytes that the call takes.
    pub fn call_with(
        &self,
        call: Call,
        request: impl FnOnce(&mut Vec<u8>),
    ) -> Result<Vec<u8>, Failure> {
        self.lease.server().call((self.id, &self.copies), call, request).map(<[u8]>::to_vec)
    }

    /// Resets the first copy, which is then no longer fresh.
    fn find_mask(&self) -> Result<bool, Failure> {
        self.copies.set_active_row(0);
        let answer = self.call(Call::FindMask, &json!([]))?;
        let (is_masked, warnings): (bool, Vec<String>) =
            serde_json::from_slice(&answer).map_err(|error| Failure::Ended(error.to_string()))?;
        warnings.iter().for_each(|warning| self.copies.warn(warning));
        Ok(is_masked)
    }
}

/// Whether the stored run's observations came with masks.
fn recorded_mask(copies: &Copies) -> Option<bool> {
    Some(Layout::of(copies.recorded_space()?.clone()).ok()?.mask_len().is_some())
}

impl Drop for Remote {
    /// A failure here changes no result, but the env may have had something to save.
    fn drop(&mut self) {
        if !self.lease.server().is_running() {
            return;
        }
        match self.call(Call::Close, &json!([])) {
            Ok(_) => {}
            Err(Failure::Raised { problem, .. }) => {
                self.copies.warn(format_args!("an env could not be closed: {problem}"));
            }
            Err(Failure::Ended(cause)) => self.copies.warn(format_args!(
                "an env's `close`, which may take {} s, was cut off: {cause}",
                TIME_TO_CLOSE.as_secs()
            )),
        }
    }
}
