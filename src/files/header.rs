//! The header of a safetensors file: its length in eight bytes, and then JSON. It is checked
//! against the file's size first, so no file can ask for more memory than it has bytes.

use alloc::{format, string::String};
use core::fmt::Display;

use safetensors::tensor::Metadata;

/// The format's own limit.
const MOST_BYTES: u64 = 100_000_000;

fn damaged(problem: impl Display) -> String {
    format!("it is damaged, or not safetensors: {problem}")
}

/// Where the arrays begin in a file of `size` bytes, of which `start` has at least the first eight.
pub fn data_start(start: &[u8], size: u64) -> Result<usize, String> {
    let Some(&length) = start.first_chunk::<8>() else {
        return Err(damaged(format_args!("it is cut short at {size} bytes")));
    };
    if length.starts_with(b"PK\x03\x04") {
        let problem = "it is a zip archive, as Stable-Baselines3 and `torch.save` write, and \
                       Thorndike reads only its own safetensors files";
        return Err(problem.into());
    }
    let length = u64::from_le_bytes(length);
    if length > MOST_BYTES {
        return Err(damaged(format_args!("a header of {length} bytes is not possible")));
    }
    if length > size.saturating_sub(8) {
        return Err(damaged(format_args!("a header of {length} bytes is cut short in {size}")));
    }
    Ok(8 + length as usize)
}

/// `start` is the file up to its [`data_start`].
pub fn parse(start: &[u8]) -> Result<Metadata, String> {
    serde_json::from_slice(start.get(8..).unwrap_or_default()).map_err(damaged)
}

/// `parse`, for a file of `size` bytes that must hold exactly what its header lists.
pub fn parse_whole(start: &[u8], size: u64) -> Result<Metadata, String> {
    let header = parse(start)?;
    match (start.len() as u64).saturating_add(header.data_len() as u64) {
        expected if expected == size => Ok(header),
        expected => {
            Err(damaged(format_args!("it has {size} bytes, and its header lists {expected}")))
        }
    }
}
