//! Reads safetensors files.

use std::collections::BTreeMap;
use std::path::Path;

use half::{bf16, f16};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};
use sumout_model::Result;

use crate::error::refusal;

/// One tensor of a file.
#[derive(Clone, Debug)]
pub struct Tensor {
    /// Its name.
    pub name: String,
    /// Its size along each axis.
    pub shape: Vec<usize>,
    /// Its elements, last axis fastest.
    pub elements: Vec<f64>,
}

fn decode<const WIDTH: usize>(view: &TensorView, number: fn([u8; WIDTH]) -> f64) -> Vec<f64> {
    view.data().as_chunks().0.iter().copied().map(number).collect()
}

fn tensor(name: String, view: &TensorView) -> Result<Tensor, String> {
    let elements = match view.dtype() {
        Dtype::F64 => decode(view, f64::from_le_bytes),
        Dtype::F32 => decode(view, |bytes| f32::from_le_bytes(bytes).into()),
        Dtype::F16 => decode(view, |bytes| f16::from_le_bytes(bytes).into()),
        Dtype::BF16 => decode(view, |bytes| bf16::from_le_bytes(bytes).into()),
        other => {
            return Err(format!(
                "its tensor `{name}` holds {other}; save floating-point tensors only"
            ));
        }
    };
    Ok(Tensor { name, shape: view.shape().to_vec(), elements })
}

fn malformed(cause: SafeTensorError) -> String {
    match cause {
        SafeTensorError::HeaderTooSmall
        | SafeTensorError::InvalidHeaderLength
        | SafeTensorError::MetadataIncompleteBuffer => {
            "it is truncated: its length is not what its header says; copy it again".to_owned()
        }
        _ => format!("it is corrupted, or is not a safetensors file ({cause}); use another copy"),
    }
}

fn parse(bytes: &[u8]) -> Result<(Vec<Tensor>, BTreeMap<String, String>), String> {
    let (_, header) = SafeTensors::read_metadata(bytes).map_err(malformed)?;
    let facts = header.metadata().clone().unwrap_or_default();
    let mut views = SafeTensors::deserialize(bytes).map_err(malformed)?.tensors();
    views.sort_by(|a, b| a.0.cmp(&b.0));
    let mut tensors: Vec<Tensor> = Vec::new();
    for (name, view) in views {
        tensors.push(tensor(name, &view)?);
    }
    Ok((tensors, facts.into_iter().collect()))
}

/// Every tensor of the file at `path`, in the order of their names, and its metadata.
pub fn read(path: &Path) -> Result<(Vec<Tensor>, BTreeMap<String, String>)> {
    let bytes = std::fs::read(path)
        .map_err(|cause| refusal(path, format!("it cannot be read: {cause}")))?;
    parse(&bytes).map_err(|cause| refusal(path, cause))
}
