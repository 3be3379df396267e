//! The checkpoint's container: a safetensors file whose metadata hold a version and a checksum.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::Write;
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use sumout_model::Result;

pub use crate::error::refusal;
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

fn encode(elements: &[f64], as_f32: bool) -> Vec<u8> {
    if as_f32 {
        elements.iter().flat_map(|&x| (x as f32).to_le_bytes()).collect()
    } else {
        elements.iter().flat_map(|x| x.to_le_bytes()).collect()
    }
}

impl Checkpoint {
    /// CRC-32 of each fact's key and value, then of each tensor's name, sizes and elements, all in
    /// the order of their names. A zero byte ends each text; numbers are little-endian u64 and f64.
    fn checksum(&self) -> String {
        let mut crc = crc32fast::Hasher::new();
        for (key, value) in &self.facts {
            crc.update(format!("{key}\0{value}\0").as_bytes());
        }
        let by_name: BTreeMap<&String, &Tensor> =
            self.tensors.iter().map(|tensor| (&tensor.name, tensor)).collect();
        for (name, tensor) in by_name {
            crc.update(format!("{name}\0").as_bytes());
            for &size in &tensor.shape {
                crc.update(&(size as u64).to_le_bytes());
            }
            for part in tensor.elements.chunks(4096) {
                crc.update(&encode(part, false));
            }
        }
        format!("{:08x}", crc.finalize())
    }

    /// Replaces the file at `path` atomically, so that it is always the old file or the new. The
    /// elements must be exact in f32 if `as_f32`.
    pub fn write(&self, path: &Path, as_f32: bool) -> Result<()> {
        self.replace(path, as_f32).map_err(|cause| {
            refusal(path, format!("it cannot be written, and is as it was: {cause}"))
        })
    }

    fn replace(&self, path: &Path, as_f32: bool) -> Result<(), Box<dyn std::error::Error>> {
        let dtype = if as_f32 { Dtype::F32 } else { Dtype::F64 };
        let encoded: Vec<Vec<u8>> =
            self.tensors.iter().map(|tensor| encode(&tensor.elements, as_f32)).collect();
        let mut views: Vec<(&String, TensorView)> = Vec::new();
        for (tensor, bytes) in self.tensors.iter().zip(&encoded) {
            views.push((&tensor.name, TensorView::new(dtype, tensor.shape.clone(), bytes)?));
        }
        let mut metadata: HashMap<String, String> = self.facts.clone().into_iter().collect();
        metadata.insert(VERSION_KEY.into(), VERSION.to_string());
        metadata.insert(CHECKSUM_KEY.into(), self.checksum());
        let whole = safetensors::serialize(views, Some(metadata))?;

        let mut partial = path.as_os_str().to_owned();
        partial.push(".partial");
        let mut file = File::create(&partial)?;
        file.write_all(&whole)?;
        file.sync_all()?;
        std::fs::rename(&partial, path)?;
        Ok(())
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
                "it has format version {newer}, and this sumout reads up to {VERSION}; update \
                 sumout"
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
