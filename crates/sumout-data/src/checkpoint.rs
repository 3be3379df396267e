//! The checkpoint's container: a safetensors file whose metadata hold a version and a checksum.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use sumout_model::{Error, ErrorKind, Result, new_error};

use crate::tensors::{self, Tensor};

const VERSION: u32 = 1;
const VERSION_KEY: &str = "sumout_version";
const CHECKSUM_KEY: &str = "crc32";

/// Named tensors and named facts.
#[derive(Default)]
pub struct Checkpoint {
    /// The tensors.
    pub tensors: Vec<Tensor>,
    /// Everything else, as text.
    pub facts: BTreeMap<String, String>,
}

/// An error about the file at `path`.
pub fn refusal(path: &Path, message: String) -> Error {
    new_error(ErrorKind::File, message).site(&path.display().to_string()).into()
}

impl Checkpoint {
    /// CRC-32 of each fact's key and value, then of each tensor's name, sizes and elements, all in
    /// the order of their names. A zero byte ends each text; numbers are little-endian u64 and f64.
    fn checksum(&self) -> String {
        let mut crc = crc32fast::Hasher::new();
        self.facts
            .iter()
            .for_each(|(key, value)| crc.update(format!("{key}\0{value}\0").as_bytes()));
        for tensor in self
            .tensors
            .iter()
            .map(|tensor| (&tensor.name, tensor))
            .collect::<BTreeMap<_, _>>()
            .into_values()
        {
            crc.update(format!("{}\0", tensor.name).as_bytes());
            tensor.shape.iter().for_each(|&size| crc.update(&(size as u64).to_le_bytes()));
            tensor.elements.chunks(4096).for_each(|part| {
                crc.update(&part.iter().flat_map(|x| x.to_le_bytes()).collect::<Vec<u8>>())
            });
        }
        format!("{:08x}", crc.finalize())
    }

    /// Replaces the file at `path` in one move, so that it is always the old file or the new. The
    /// elements must be exact in f32 if `as_f32`.
    pub fn write(&self, path: &Path, as_f32: bool) -> Result<()> {
        let encode = |tensor: &Tensor| -> Vec<u8> {
            let elements = tensor.elements.iter();
            if as_f32 {
                elements.flat_map(|&x| (x as f32).to_le_bytes()).collect()
            } else {
                elements.flat_map(|x| x.to_le_bytes()).collect()
            }
        };
        let mut partial = path.as_os_str().to_owned();
        partial.push(".partial");
        let attempt = || -> Result<(), Box<dyn std::error::Error>> {
            let bytes: Vec<Vec<u8>> = self.tensors.iter().map(encode).collect();
            let dtype = if as_f32 { Dtype::F32 } else { Dtype::F64 };
            let views = self.tensors.iter().zip(&bytes).map(|(tensor, bytes)| {
                TensorView::new(dtype, tensor.shape.clone(), bytes).map(|view| (&tensor.name, view))
            });
            let seals =
                [(VERSION_KEY.into(), VERSION.to_string()), (CHECKSUM_KEY.into(), self.checksum())];
            let whole = safetensors::serialize(
                views.collect::<Result<Vec<_>, _>>()?,
                Some(self.facts.clone().into_iter().chain(seals).collect()),
            )?;
            let mut file = File::create(&partial)?;
            file.write_all(&whole)?;
            file.sync_all()?;
            Ok(std::fs::rename(&partial, path)?)
        };
        attempt().map_err(|cause| {
            refusal(path, format!("it cannot be written, and is as it was: {cause}"))
        })
    }

    /// Reads the file at `path`, and checks its version and its checksum.
    pub fn read(path: &Path) -> Result<Self> {
        let (tensors, mut facts) = tensors::read(path)?;
        let version = facts.remove(VERSION_KEY);
        let checksum = facts.remove(CHECKSUM_KEY);
        let this = Self { tensors, facts };
        let cause = match version.map(|version| version.parse::<u32>()) {
            None => {
                "it is not a sumout checkpoint; for another library's weights, use `load_weights`"
                    .into()
            }
            Some(Ok(newer)) if newer > VERSION => format!(
                "it has format version {newer}, and this sumout reads up to {VERSION}; update sumout"
            ),
            Some(Ok(VERSION)) if checksum == Some(this.checksum()) => return Ok(this),
            Some(_) => {
                "it is corrupted: its contents do not match its checksum; use an earlier copy"
                    .into()
            }
        };
        Err(refusal(path, cause))
    }
}
