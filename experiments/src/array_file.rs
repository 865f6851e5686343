//! A safetensors file that is read one array at a time. Its header is checked against its size
//! first, so no file can ask for more memory than it has bytes.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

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

    pub fn bytes(&mut self, name: &str) -> io::Result<Vec<u8>> {
        let (start, end) = self.header.info(name).ok_or(io::ErrorKind::NotFound)?.data_offsets;
        let mut bytes = vec![0; end - start];
        self.read(name, &mut bytes).map(|()| bytes)
    }

    /// `bytes` has the size of the array.
    pub fn read(&mut self, name: &str, bytes: &mut [u8]) -> io::Result<()> {
        let info = self.header.info(name).ok_or(io::ErrorKind::NotFound)?;
        self.file.seek(SeekFrom::Start(self.data_start + info.data_offsets.0 as u64))?;
        self.file.read_exact(bytes)
    }
}

fn read_header(file: &mut impl Read, size: u64) -> Result<(Metadata, u64), Cause> {
    let damaged = |problem| format!("it is damaged, or not safetensors: {problem}").into();
    let Some(room) = size.checked_sub(8) else {
        return Err(damaged(format!("it has only {size} bytes")));
    };
    let mut length = [0; 8];
    file.read_exact(&mut length)?;
    if length.starts_with(b"PK\x03\x04") {
        let problem = "it is a zip archive, as Stable-Baselines3 and `torch.save` write, and \
                       Thorndike reads only its own safetensors files";
        return Err(problem.into());
    }
    let length = u64::from_le_bytes(length);
    if length > MOST_HEADER_BYTES.min(room) {
        return Err(damaged(format!("a header of {length} bytes is not possible in {size}")));
    }
    let header: Metadata = match serde_json::from_reader(BufReader::new(file.take(length))) {
        Ok(header) => header,
        Err(error) if error.is_io() => return Err(io::Error::from(error).into()),
        Err(error) => return Err(damaged(error.to_string())),
    };
    match (8 + length).saturating_add(header.data_len() as u64) {
        expected if expected == size => Ok((header, 8 + length)),
        expected => Err(damaged(format!("it has {size} bytes, and its header lists {expected}"))),
    }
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
