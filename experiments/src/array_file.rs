//! A safetensors file that is read one array at a time. Its header is checked against its size
//! first, so no file can ask for more memory than it has bytes.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use safetensors::tensor::Metadata;

/// The format's own limit.
const MOST_HEADER_BYTES: u64 = 100_000_000;

pub(crate) type Cause = Box<dyn std::error::Error>;

pub(crate) struct ArrayFile {
    pub header: Metadata,
    pub file: File,
    data_start: u64,
}

impl ArrayFile {
    pub fn open(path: &Path) -> Result<Self, Cause> {
        let mut file = File::open(path)?;
        let (header, data_start) = read_header(&mut file)
            .map_err(|cause| format!("it is damaged, or not safetensors: {cause}"))?;
        Ok(Self { header, file, data_start })
    }

    /// The text that the header holds under `key`.
    pub fn note(&self, key: &str) -> Option<&str> {
        self.header.metadata().as_ref()?.get(key).map(String::as_str)
    }

    /// `bytes` has the size of the array.
    pub fn read(&mut self, name: &str, bytes: &mut [u8]) -> io::Result<()> {
        let info = self.header.info(name).ok_or(io::ErrorKind::NotFound)?;
        self.file.seek(SeekFrom::Start(self.data_start + info.data_offsets.0 as u64))?;
        self.file.read_exact(bytes)
    }
}

fn read_header(file: &mut File) -> Result<(Metadata, u64), Cause> {
    let (size, mut length) = (file.metadata()?.len(), [0; 8]);
    file.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    if length > MOST_HEADER_BYTES.min(size.saturating_sub(8)) {
        return Err(format!("a header of {length} bytes is not possible in {size}").into());
    }
    let header: Metadata = serde_json::from_reader(BufReader::new(file.take(length)))?;
    match (8 + length).saturating_add(header.data_len() as u64) {
        expected if expected == size => Ok((header, 8 + length)),
        expected => Err(format!("it has {size} bytes, and its header lists {expected}").into()),
    }
}
