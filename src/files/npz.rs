//! NumPy's format for named arrays: a zip archive of `.npy` files.

use std::{borrow::Cow, collections::BTreeMap, io::Write};

use miniz_oxide::inflate::decompress_to_vec_with_limit;
use rawzip::{CompressionMethod, ZipArchive, ZipArchiveWriter};

use super::{Problem, npy, saved::Saved};
use crate::error::{Error, Result};

const FORMAT: &str = "npz";

pub(super) fn write(tensors: &BTreeMap<String, Saved<'_>>) -> Result<Vec<u8>> {
    let zipped = || -> Result<_, rawzip::Error> {
        let mut archive = ZipArchiveWriter::new(Vec::new());
        for (name, saved) in tensors {
            let path = format!("{name}.npy");
            let (mut entry, config) = archive.new_file(path.as_str()).start()?;
            let mut writer = config.wrap(&mut entry);
            writer.write_all(&npy::write(saved))?;
            let (_, descriptor) = writer.finish()?;
            entry.finish(descriptor)?;
        }
        archive.finish()
    };
    zipped().map_err(|error| Error::argument(FORMAT, error.to_string()))
}

/// One file of the archive, still packed.
pub(super) struct Member<'a> {
    packed: &'a [u8],
    method: CompressionMethod,
    checksum: u32,
}

pub(super) fn read(bytes: &[u8]) -> Result<BTreeMap<String, Member<'_>>> {
    let archive = ZipArchive::from_slice(bytes).map_err(|_| match last_member(bytes) {
        Some(name) => Error::tensor(name, "is cut short, or is the last before the file is"),
        None => Error::argument(FORMAT, "this is another format, or is cut short"),
    })?;
    let (mut members, mut records) = (BTreeMap::new(), archive.entries());
    while let Some(record) =
        records.next_entry().map_err(|error| Error::argument(FORMAT, error.to_string()))?
    {
        let path = record.file_path();
        let path = String::from_utf8_lossy(path.as_ref());
        let name = path.strip_suffix(".npy").unwrap_or(&path);
        let entry = archive.get_entry(record.wayfinder());
        let (start, end) = entry
            .map_err(|error| Error::tensor(name, format!("is damaged: {error}")))?
            .compressed_data_range();
        let packed = &bytes[start as usize..end as usize];
        let member =
            Member { packed, method: record.compression_method(), checksum: record.crc32() };
        if members.insert(name.to_owned(), member).is_some() {
            return Err(Error::tensor(name, "is in the file twice"));
        }
    }
    Ok(members)
}

/// A truncated archive has lost its index, but each member's own header still names it.
fn last_member(bytes: &[u8]) -> Option<&str> {
    (0..bytes.len()).rev().find_map(|start| {
        let (fixed, rest) =
            bytes[start..].strip_prefix(b"PK\x03\x04")?.split_first_chunk::<26>()?;
        let name = rest.get(..u16::from_le_bytes([fixed[22], fixed[23]]).into())?;
        str::from_utf8(name).ok()?.strip_suffix(".npy")
    })
}

impl<'a> Member<'a> {
    /// Unpacks no more than a tensor of `dims` could take.
    pub fn open(self, dims: &[usize]) -> Result<Saved<'a>, Problem> {
        let limit = 8 * dims.iter().product::<usize>() + (1 << 16);
        let bytes = match self.method {
            CompressionMethod::STORE => Cow::Borrowed(self.packed),
            // What came out before a failure still has the header, which may explain it.
            CompressionMethod::DEFLATE => Cow::Owned(
                decompress_to_vec_with_limit(self.packed, limit)
                    .unwrap_or_else(|failure| failure.output),
            ),
            _ => return Err("is compressed by a method that NumPy does not use".into()),
        };
        let is_intact = rawzip::crc32(&bytes) == self.checksum;
        let saved = npy::read(bytes)?;
        saved.check_dims(dims)?;
        if is_intact { Ok(saved) } else { Err("is damaged: its checksum is wrong".into()) }
    }
}
