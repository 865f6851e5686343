//! The safetensors format.

use alloc::string::{String, ToString};
use alloc::{borrow::Cow, collections::BTreeMap, format, vec::Vec};

use safetensors::{Dtype, View};

use super::header;
use super::saved::{Class, Saved};
use crate::error::{Error, Result};

const FORMAT: &str = "safetensors";

/// Only parameters are written, and they are f32 or f64.
impl View for &Saved<'_> {
    fn dtype(&self) -> Dtype {
        if self.width == 4 { Dtype::F32 } else { Dtype::F64 }
    }

    fn shape(&self) -> &[usize] {
        &self.dims
    }

    fn data(&self) -> Cow<'_, [u8]> {
        Cow::Borrowed(&self.data)
    }

    fn data_len(&self) -> usize {
        self.data.len()
    }
}

pub(super) fn write(tensors: &BTreeMap<String, Saved<'_>>) -> Result<Vec<u8>> {
    safetensors::serialize(tensors, None)
        .map_err(|error| Error::argument(FORMAT, error.to_string()))
}

/// Takes the header apart from the body, since the crate's own reader would refuse a truncated
/// file without naming a tensor.
pub(super) fn read(bytes: &[u8]) -> Result<BTreeMap<String, Saved<'_>>> {
    let refuse = |problem| Error::argument(FORMAT, problem);
    let start = header::data_start(bytes, bytes.len() as u64).map_err(refuse)?;
    let (metadata, body) = (header::parse(&bytes[..start]).map_err(refuse)?, &bytes[start..]);
    if let Some(extra @ 1..) = body.len().checked_sub(metadata.data_len()) {
        return Err(Error::argument(FORMAT, format!("{extra} bytes follow the last tensor")));
    }
    let saved = |name: String| {
        let info = metadata.info(&name).expect("the header listed this name");
        let (start, end) = info.data_offsets;
        let Some(data) = body.get(start..end) else {
            return Err(Error::tensor(name, "is cut short"));
        };
        let class = match info.dtype {
            Dtype::F16 | Dtype::F32 | Dtype::F64 => Class::Float,
            Dtype::BF16 => Class::BrainFloat,
            _ => Class::Unsupported,
        };
        Ok((name, Saved::new(info.shape.clone(), class, info.dtype.bitsize() / 8, data.into())))
    };
    metadata.offset_keys().into_iter().map(saved).collect()
}
