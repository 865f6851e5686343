//! A safetensors file that is read one array at a time. Its header is checked against its size
//! first, so no file can ask for more memory than it has bytes.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use safetensors::tensor::Metadata;
use thorndike_engine::safetensors_header;

pub(crate) type Cause = Box<dyn std::error::Error>;

pub(crate) struct ArrayFile {
    pub header: Metadata,
    pub file: File,
    data_start: u64,
}

impl ArrayFile {
    /// The cause is an [`io::Error`] only if the system failed to read, and the file may be sound.
    pub fn open(mut file: File) -> Result<Self, Cause> {
        let size = file.metadata()?.len();
        let (header, data_start) = read_header(&mut file, size)?;
        Ok(Self { header, file, data_start })
    }

    /// The text that the header holds under `key`.
    pub fn note(&self, key: &str) -> Option<&str> {
        self.header.metadata().as_ref()?.get(key).map(String::as_str)
    }

    /// The whole file, whose size the header has been checked against.
    pub fn into_bytes(mut self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.data_start as usize + self.header.data_len()];
        self.file.rewind()?;
        self.file.read_exact(&mut bytes).map(|()| bytes)
    }

    /// `bytes` has the size of the array.
    pub fn read(&mut self, name: &str, bytes: &mut [u8]) -> io::Result<()> {
        let info = self.header.info(name).ok_or(io::ErrorKind::NotFound)?;
        self.file.seek(SeekFrom::Start(self.data_start + info.data_offsets.0 as u64))?;
        self.file.read_exact(bytes)
    }
}

fn read_header(file: &mut impl Read, size: u64) -> Result<(Metadata, u64), Cause> {
    let mut start = vec![0; size.min(8) as usize];
    file.read_exact(&mut start)?;
    let (read, len) = (start.len(), safetensors_header::data_start(&start, size)?);
    start.resize(len, 0);
    file.read_exact(&mut start[read..])?;
    Ok((safetensors_header::parse_whole(&start, size)?, len as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Failing;

    impl Read for Failing {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::other("the disk did not answer"))
        }
    }

    #[test]
    fn a_failed_read_at_any_byte_of_the_header_is_not_taken_for_damage() {
        let file = b"\x04\0\0\0\0\0\0\0{  }";
        read_header(&mut &file[..], 12).unwrap();
        for end in 0..file.len() {
            let failed = read_header(&mut file[..end].chain(Failing), 12).unwrap_err();
            let cut = read_header(&mut &file[..end], end as u64).unwrap_err();
            assert!(failed.is::<io::Error>() && !cut.is::<io::Error>(), "{end}: {failed}; {cut}");
        }
    }
}
