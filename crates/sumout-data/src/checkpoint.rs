//! The checkpoint's container: a safetensors file whose metadata hold a version and a checksum.
//! Tensors are streamed in and out, so none is ever held whole.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::Path;

use serde_json::json;
use sumout_model::Result;

use crate::checksum::Checksum;
pub use crate::error::refusal;
use crate::replacement::Replacement;
use crate::tensors::{LENGTH_BYTES, LONGEST_HEADER, Tensor, TensorFile};

const VERSION: u32 = 1;
const VERSION_KEY: &str = "sumout_version";
const CHECKSUM_KEY: &str = "crc32";
const BUFFER_BYTES: usize = 64 << 10;

/// Gives each element of a tensor to its argument, last axis fastest.
pub type Visit<'a> = Box<dyn Fn(&mut dyn FnMut(f64)) + 'a>;

/// A tensor to be written.
pub struct Outgoing<'a> {
    /// Its size along each axis.
    pub shape: Vec<usize>,
    /// Its elements.
    pub visit: Visit<'a>,
}

/// Named tensors and named facts, to be written.
pub struct Checkpoint<'a> {
    /// The tensors, by their names.
    pub tensors: BTreeMap<String, Outgoing<'a>>,
    /// Everything else, as text.
    pub facts: BTreeMap<String, String>,
    /// Whether to store the elements in f32, in which they must be exact.
    pub as_f32: bool,
}

impl<'a> Checkpoint<'a> {
    /// These `tensors` in f64, and no facts.
    pub fn of(tensors: &'a [Tensor]) -> Self {
        let outgoing = |tensor: &'a Tensor| {
            let visit: Visit = Box::new(|take| tensor.elements.iter().copied().for_each(take));
            (tensor.name.clone(), Outgoing { shape: tensor.shape.clone(), visit })
        };
        let tensors = tensors.iter().map(outgoing).collect();
        Self { tensors, facts: BTreeMap::new(), as_f32: false }
    }

    /// Replaces the file at `path` atomically, so that it is always the old file or the new.
    /// `check` has the last word, once all the elements have been visited.
    pub fn write(&self, path: &Path, check: impl FnOnce() -> Result<()>) -> Result<()> {
        let unwritable = |cause: io::Error| {
            refusal(path, format!("it cannot be written, and is as it was: {cause}"))
        };
        let replacement = Replacement::sweeping(path).map_err(unwritable)?;
        self.fill(replacement.file()).map_err(unwritable)?;
        check()?;
        replacement.commit().map_err(unwritable)
    }

    fn fill(&self, file: &File) -> io::Result<()> {
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, file);
        // The header's length and the checksum are known only later, and are filled in then.
        out.write_all(&[0; LENGTH_BYTES as usize])?;
        write!(out, r#"{{"__metadata__":{{"{CHECKSUM_KEY}":""#)?;
        let checksum_at = out.stream_position()?;
        write!(out, r#"00000000","{VERSION_KEY}":"{VERSION}""#)?;
        self.finish_header(&mut out)?;
        let header_length = out.stream_position()? - LENGTH_BYTES;
        if header_length > LONGEST_HEADER {
            let message = "its labels pass the 100 MB that safetensors allows; use shorter ones";
            return Err(io::Error::other(message));
        }
        let checksum = self.write_elements(&mut out)?;

        out.seek(SeekFrom::Start(checksum_at))?;
        out.write_all(checksum.as_bytes())?;
        out.rewind()?;
        out.write_all(&header_length.to_le_bytes())?;
        out.flush()?;
        file.sync_all()
    }

    /// Writes the facts and the list of tensors, into metadata that have been begun.
    fn finish_header(&self, out: &mut BufWriter<&File>) -> io::Result<()> {
        for (key, value) in &self.facts {
            write!(out, ",{}:", json!(key))?;
            serde_json::to_writer(&mut *out, value)?;
        }
        write!(out, "}}")?;
        let dtype = if self.as_f32 { "F32" } else { "F64" };
        let width = if self.as_f32 { size_of::<f32>() } else { size_of::<f64>() };
        let mut start = 0;
        for (name, Outgoing { shape, .. }) in &self.tensors {
            let end = start + shape.iter().product::<usize>() * width;
            let entry = json!({ "dtype": dtype, "shape": shape, "data_offsets": [start, end] });
            write!(out, ",{}:{entry}", json!(name))?;
            start = end;
        }
        write!(out, "}}")?;
        // Readers that map the file need its numbers aligned.
        let end = out.stream_position()?;
        out.write_all(" ".repeat((end.next_multiple_of(8) - end) as usize).as_bytes())
    }

    /// Returns the checksum.
    fn write_elements(&self, out: &mut impl Write) -> io::Result<String> {
        let mut checksum = Checksum::of_facts(&self.facts);
        let mut failure = None;
        for (name, Outgoing { shape, visit }) in &self.tensors {
            checksum.begin_tensor(name, shape);
            visit(&mut |element| {
                checksum.add(element);
                if failure.is_none() {
                    failure = self.write_element(element, out).err();
                }
            });
        }
        failure.map_or(Ok(checksum.finish()), Err)
    }

    fn write_element(&self, element: f64, out: &mut impl Write) -> io::Result<()> {
        if self.as_f32 {
            out.write_all(&(element as f32).to_le_bytes())
        } else {
            out.write_all(&element.to_le_bytes())
        }
    }
}

fn checksum_of(file: &TensorFile) -> Result<String> {
    let mut checksum = Checksum::of_facts(&file.facts);
    for entry in file.entries() {
        checksum.begin_tensor(&entry.name, &entry.shape);
        file.with_elements(entry, |element| {
            (0..entry.count()).for_each(|at| checksum.add(element(at)));
        })?;
    }
    Ok(checksum.finish())
}

/// Opens the checkpoint at `path`, and checks its version and its checksum.
pub fn open(path: &Path) -> Result<TensorFile> {
    let mut file = TensorFile::open(path)?;
    let version = file.facts.remove(VERSION_KEY);
    let checksum = file.facts.remove(CHECKSUM_KEY);
    let cause = match version.map(|version| version.parse::<u32>()) {
        None => "it is not a sumout checkpoint; for another library's weights, use `load_weights`"
            .into(),
        Some(Ok(newer)) if newer > VERSION => format!(
            "it has format version {newer}, and this sumout reads up to {VERSION}; update sumout"
        ),
        Some(Ok(VERSION)) if checksum == Some(checksum_of(&file)?) => return Ok(file),
        Some(_) => {
            "it is corrupted: its contents do not match its checksum; use an earlier copy".into()
        }
    };
    Err(refusal(path, cause))
}
