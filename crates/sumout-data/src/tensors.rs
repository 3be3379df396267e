//! Reads safetensors files, holding only the header and a window of one tensor.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use half::{bf16, f16};
use safetensors::Dtype;
use safetensors::tensor::Metadata;
use sumout_model::{Error, Result};

use crate::error::{refusal, room};

/// The format's own limit.
pub(crate) const LONGEST_HEADER: u64 = 100_000_000;
/// The header's length comes first, as a little-endian u64.
pub(crate) const LENGTH_BYTES: u64 = 8;

/// The elements that are read after a jump. Reading on in order doubles that,
const SHORTEST_WINDOW: usize = 16;
/// up to this.
const LONGEST_WINDOW: usize = 4096;

/// A tensor in memory.
#[derive(Clone, Debug)]
pub struct Tensor {
    /// Its name.
    pub name: String,
    /// Its size along each axis.
    pub shape: Vec<usize>,
    /// Its elements, last axis fastest.
    pub elements: Vec<f64>,
}

/// A tensor in a file.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Its name.
    pub name: String,
    /// Its size along each axis.
    pub shape: Vec<usize>,
    dtype: Dtype,
    /// Where its bytes start in the file.
    start: u64,
}

impl Entry {
    /// Whether the file holds it in f64.
    pub fn is_f64(&self) -> bool {
        self.dtype == Dtype::F64
    }

    /// How many elements it has.
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }
}

/// An open safetensors file. It stays the same file if another takes its name.
pub struct TensorFile {
    path: PathBuf,
    file: File,
    entries: Vec<Entry>,
    /// Its metadata.
    pub facts: BTreeMap<String, String>,
}

fn unreadable(path: &Path, cause: io::Error) -> Error {
    refusal(path, format!("it cannot be read: {cause}"))
}

/// The file at `path`, or a copy of what it gives if it is a pipe.
fn open_seekable(path: &Path) -> io::Result<File> {
    let mut file = File::open(path)?;
    if file.rewind().is_ok() {
        return Ok(file);
    }
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut file, &mut copy)?;
    copy.rewind()?;
    Ok(copy)
}

/// The header of `file`, and where its tensors start.
fn read_header(path: &Path, mut file: &File) -> Result<(Metadata, u64)> {
    let truncated = || {
        let message = "it is truncated: its length is not what its header says; copy it again";
        refusal(path, message.into())
    };
    let malformed = |cause: &dyn std::fmt::Display| {
        let message =
            format!("it is corrupted, or is not a safetensors file ({cause}); use another copy");
        refusal(path, message)
    };
    let failed = |cause: io::Error| match cause.kind() {
        io::ErrorKind::UnexpectedEof => truncated(),
        _ => unreadable(path, cause),
    };

    let mut word = [0; LENGTH_BYTES as usize];
    file.read_exact(&mut word).map_err(failed)?;
    let length = u64::from_le_bytes(word);
    if length > LONGEST_HEADER {
        return Err(malformed(&"header too large"));
    }
    let start = LENGTH_BYTES + length;
    let file_length = file.metadata().map_err(failed)?.len();
    let tensor_bytes = file_length.checked_sub(start).ok_or_else(truncated)?;

    let mut text = room(path, length as usize)?;
    text.resize(length as usize, 0);
    file.read_exact(&mut text).map_err(failed)?;
    let header: Metadata = serde_json::from_slice(&text).map_err(|cause| malformed(&cause))?;
    if header.data_len() as u64 != tensor_bytes {
        return Err(truncated());
    }
    Ok((header, start))
}

impl TensorFile {
    /// Reads the header of the file at `path`, and checks that the tensors are all there.
    pub fn open(path: &Path) -> Result<Self> {
        let file = open_seekable(path).map_err(|cause| unreadable(path, cause))?;
        let (header, start) = read_header(path, &file)?;
        let mut entries = Vec::new();
        for (name, info) in BTreeMap::from_iter(header.tensors()) {
            let dtype = info.dtype;
            // PyTorch's batch normalisation counts its batches in a whole number.
            let is_count: bool = dtype == Dtype::I64 && name.ends_with("num_batches_tracked");
            if !is_count && !matches!(dtype, Dtype::F64 | Dtype::F32 | Dtype::F16 | Dtype::BF16) {
                let message =
                    format!("its tensor `{name}` holds {dtype}; save floating-point tensors only");
                return Err(refusal(path, message));
            }
            let start = start + info.data_offsets.0 as u64;
            entries.push(Entry { name, shape: info.shape.clone(), dtype, start });
        }
        let facts = header.metadata().clone().into_iter().flatten().collect();
        Ok(Self { path: path.into(), file, entries, facts })
    }

    /// Its tensors, in the order of their names.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Lends `body` the elements of `entry`, by their row-major positions. They come quickest in
    /// order. If the file fails meanwhile, they are NaN and the result is an error.
    pub fn with_elements<T>(
        &self,
        entry: &Entry,
        body: impl FnOnce(&dyn Fn(usize) -> f64) -> T,
    ) -> Result<T> {
        let window = RefCell::new(Window::new(&self.file, entry));
        let outcome = body(&|at| window.borrow_mut().element(at));
        match window.into_inner().failure {
            None => Ok(outcome),
            Some(cause) => Err(unreadable(&self.path, cause)),
        }
    }

    /// Reads every tensor into memory.
    pub fn tensors(&self) -> Result<Vec<Tensor>> {
        let mut tensors = Vec::new();
        for entry in &self.entries {
            let mut elements = room(&self.path, entry.count())?;
            self.with_elements(entry, |element| elements.extend((0..entry.count()).map(element)))?;
            tensors.push(Tensor { name: entry.name.clone(), shape: entry.shape.clone(), elements });
        }
        Ok(tensors)
    }
}

/// A stretch of a tensor's elements.
struct Window<'a> {
    file: &'a File,
    entry: &'a Entry,
    /// The position of the first of `elements`.
    first: usize,
    elements: Vec<f64>,
    bytes: Vec<u8>,
    failure: Option<io::Error>,
}

impl<'a> Window<'a> {
    fn new(file: &'a File, entry: &'a Entry) -> Self {
        Self { file, entry, first: 0, elements: Vec::new(), bytes: Vec::new(), failure: None }
    }

    fn element(&mut self, at: usize) -> f64 {
        let is_inside = (self.first..self.first + self.elements.len()).contains(&at);
        if !is_inside && self.failure.is_none() {
            self.failure = self.move_to(at).err();
        }
        if self.failure.is_some() { f64::NAN } else { self.elements[at - self.first] }
    }

    fn move_to(&mut self, at: usize) -> io::Result<()> {
        let is_next = at == self.first + self.elements.len();
        let wanted = if is_next { 2 * self.elements.len() } else { 0 };
        let count = wanted.clamp(SHORTEST_WINDOW, LONGEST_WINDOW).min(self.entry.count() - at);
        let width = self.entry.dtype.bitsize() / 8;
        self.bytes.resize(count * width, 0);
        self.file.seek(SeekFrom::Start(self.entry.start + (at * width) as u64))?;
        self.file.read_exact(&mut self.bytes)?;
        self.first = at;
        match self.entry.dtype {
            Dtype::F64 => self.decode(f64::from_le_bytes),
            Dtype::F32 => self.decode(|word| f32::from_le_bytes(word).into()),
            Dtype::F16 => self.decode(|word| f16::from_le_bytes(word).into()),
            Dtype::BF16 => self.decode(|word| bf16::from_le_bytes(word).into()),
            Dtype::I64 => self.decode(|word| i64::from_le_bytes(word) as f64),
            other => unreachable!("a file with {other} is refused when it is opened"),
        }
        Ok(())
    }

    fn decode<const WIDTH: usize>(&mut self, number: impl Fn([u8; WIDTH]) -> f64) {
        self.elements.clear();
        self.elements.extend(self.bytes.as_chunks().0.iter().copied().map(number));
    }
}
