//! Memory that is recycled, so that a warm training loop never calls the allocator.

mod blocks;
mod list;
mod shared;

pub(crate) use blocks::{CACHE_LINE, Contents, Owner, give, take};
pub(crate) use list::List;
pub(crate) use shared::Shared;
