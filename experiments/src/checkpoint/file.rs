//! The format of one checkpoint: safetensors, whose last array is a CRC-32 of every byte before it.
//! That rule holds for all formats, so that damage is never mistaken for a newer version.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use serde::{Deserialize, Serialize};
use thorndike_envs::{NumberKind, SavedEntry, State, StateError, StateReader, StateWriter};

use crate::array_file::{ArrayFile, Cause};

const KEY: &str = "thorndike_checkpoint";
/// A later format only adds entries, which `State::has` looks for, so all earlier ones are read too.
const FORMAT: u32 = 2;
const CHECKSUM: &str = "checksum";
const BUFFER_BYTES: usize = 1 << 18;
const DTYPES: [(NumberKind, Dtype); 5] = [
    (NumberKind::U8, Dtype::U8),
    (NumberKind::U32, Dtype::U32),
    (NumberKind::U64, Dtype::U64),
    (NumberKind::F32, Dtype::F32),
    (NumberKind::F64, Dtype::F64),
];

const _: () = assert!(cfg!(target_endian = "little"), "arrays are stored as they lie in memory");

/// Names a run's state, for either direction.
pub(crate) type Describe<'a> =
    &'a mut dyn FnMut(&mut State<'_>) -> Result<(), thorndike_agents::Error>;

#[derive(Serialize, Deserialize)]
pub(crate) struct Header {
    format: u32,
    /// The version of Thorndike that wrote it.
    pub version: String,
    /// The resolved experiment.
    pub experiment: String,
}

/// The arrays that a state has, in order. They must be known before any is written.
#[derive(Default)]
pub(super) struct Contents {
    arrays: Vec<(String, TensorInfo)>,
    names: BTreeSet<String>,
    /// What the state could not keep.
    pub losses: Vec<String>,
}

impl Contents {
    pub fn of(describe: Describe<'_>) -> Result<Self, thorndike_agents::Error> {
        let mut contents = Self::default();
        let mut state = State::saving(&mut contents);
        describe(&mut state)?;
        contents.losses = state.losses().to_vec();
        contents.write(CHECKSUM, NumberKind::U32, &[0; 4])?;
        Ok(contents)
    }

    /// Streams the state that these are the contents of.
    pub fn write_to(
        &self,
        file: impl Write,
        experiment: &str,
        describe: Describe<'_>,
    ) -> Result<(), Cause> {
        let version = env!("CARGO_PKG_VERSION").to_owned();
        let note = Header { format: FORMAT, version, experiment: experiment.to_owned() };
        let notes = HashMap::from([(KEY.to_owned(), serde_json::to_string(&note)?)]);
        let mut header = serde_json::to_vec(&Metadata::new(Some(notes), self.arrays.clone())?)?;
        header.resize(header.len().next_multiple_of(8), b' ');

        let mut stream = Stream {
            file: BufWriter::with_capacity(BUFFER_BYTES, file),
            checksum: crc32fast::Hasher::new(),
            expected: self.arrays.iter(),
            failure: None,
        };
        stream.put(&(header.len() as u64).to_le_bytes())?;
        stream.put(&header)?;
        let described = describe(&mut State::saving(&mut stream));
        stream.failure.take().map_or(Ok(()), Err)?;
        described?;
        let checksum = stream.checksum.clone().finalize();
        stream.write(CHECKSUM, NumberKind::U32, &checksum.to_le_bytes())?;
        Ok(stream.file.flush()?)
    }
}

impl StateWriter for Contents {
    fn write(&mut self, name: &str, kind: NumberKind, bytes: &[u8]) -> Result<(), StateError> {
        let refuse = |problem| StateError::new(format_args!("`{name}`: {problem}"));
        let dtype = DTYPES.iter().find(|pair| pair.0 == kind).ok_or(refuse("its type is new"))?.1;
        if !self.names.insert(name.to_owned()) {
            return Err(refuse("two parts of the state have this name"));
        }
        let start = self.arrays.last().map_or(0, |(_, info)| info.data_offsets.1);
        let shape = vec![8 * bytes.len() / dtype.bitsize()];
        let info = TensorInfo { dtype, shape, data_offsets: (start, start + bytes.len()) };
        self.arrays.push((name.to_owned(), info));
        Ok(())
    }
}

struct Stream<'a, W: Write> {
    file: BufWriter<W>,
    checksum: crc32fast::Hasher,
    expected: std::slice::Iter<'a, (String, TensorInfo)>,
    /// Why a write failed, which a `StateError` would keep only as text.
    failure: Option<io::Error>,
}

impl<W: Write> Stream<'_, W> {
    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.checksum.update(bytes);
        self.file.write_all(bytes)
    }
}

impl<W: Write> StateWriter for Stream<'_, W> {
    fn write(&mut self, name: &str, _: NumberKind, bytes: &[u8]) -> Result<(), StateError> {
        match self.expected.next() {
            Some((expected, info)) if expected == name && byte_len(info) == bytes.len() => {
                self.put(bytes).map_err(|error| StateError::new(self.failure.insert(error)))
            }
            _ => Err(StateError::new(format_args!("`{name}`: the state changed as it was saved"))),
        }
    }
}

fn byte_len(info: &TensorInfo) -> usize {
    info.data_offsets.1 - info.data_offsets.0
}

/// A checkpoint whose checksum is right.
pub(crate) struct Intact {
    arrays: ArrayFile,
    unread: BTreeSet<String>,
}

impl Intact {
    /// The error says how the file is damaged.
    pub(super) fn open(file: std::fs::File) -> Result<Self, Cause> {
        let mut arrays = ArrayFile::open(file)?;
        arrays.note(KEY).ok_or("it is not a Thorndike checkpoint")?;
        if !checksum_agrees(&mut arrays.file)? {
            return Err("it is damaged: its checksum is wrong".into());
        }
        let unread = arrays.header.offset_keys().into_iter().filter(|name| name != CHECKSUM);
        Ok(Self { unread: unread.collect(), arrays })
    }

    pub fn header(&self) -> Result<Header, Cause> {
        #[derive(Deserialize)]
        struct AnyFormat {
            format: u64,
        }

        let note = self.arrays.note(KEY).unwrap_or_default();
        match serde_json::from_str(note)? {
            AnyFormat { format } if (1..=FORMAT.into()).contains(&format) => {
                Ok(serde_json::from_str(note)?)
            }
            AnyFormat { format } => {
                Err(format!("it has format {format}, and this version reads 1 to {FORMAT}").into())
            }
        }
    }

    /// Gives what could not be restored. Every array must find its place.
    pub fn load(mut self, describe: Describe<'_>) -> Result<Vec<String>, Cause> {
        let mut state = State::loading(&mut self);
        describe(&mut state)?;
        let losses = state.losses().to_vec();
        match self.unread.first() {
            Some(name) => Err(format!("this program has no place for its `{name}`").into()),
            None => Ok(losses),
        }
    }
}

impl StateReader for Intact {
    fn find(&self, name: &str) -> Option<SavedEntry> {
        let info = self.arrays.header.info(name)?;
        Some(SavedEntry::new(DTYPES.iter().find(|pair| pair.1 == info.dtype)?.0, byte_len(info)))
    }

    fn read(&mut self, name: &str, bytes: &mut [u8]) -> Result<(), StateError> {
        self.unread.remove(name);
        let failed = |error| StateError::new(format_args!("`{name}`: {error}"));
        self.arrays.read(name, bytes).map_err(failed)
    }
}

fn checksum_agrees(file: &mut std::fs::File) -> io::Result<bool> {
    let (mut checksum, mut stored) = (crc32fast::Hasher::new(), [0; 4]);
    file.rewind()?;
    let covered = file.metadata()?.len().saturating_sub(4);
    let mut body = BufReader::with_capacity(BUFFER_BYTES, file.take(covered));
    while let chunk @ [_, ..] = io::BufRead::fill_buf(&mut body)? {
        checksum.update(chunk);
        let count = chunk.len();
        io::BufRead::consume(&mut body, count);
    }
    file.read_exact(&mut stored)?;
    Ok(checksum.finalize() == u32::from_le_bytes(stored))
}
