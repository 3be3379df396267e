//! Loading parameters that another library saved.

use std::path::Path;

use sumout_data::tensors::{self, Tensor};
use sumout_ir::random::Key;
use sumout_model::bind::shape;
use sumout_model::record::quoted;
use sumout_model::{ErrorKind, Result, new_error};

use crate::session::Session;

/// Whether `shape` is `sizes` with some neighbours merged, as PyTorch merges gates and hidden units.
fn merges(shape: &[usize], sizes: &[usize]) -> bool {
    let running = |sizes: &[usize]| {
        sizes.iter().fold(vec![1usize], |all, &size| {
            [&all[..], &[all[all.len() - 1].saturating_mul(size)]].concat()
        })
    };
    let coarse = running(shape);
    let fine = running(sizes);
    coarse.last() == fine.last() && coarse.iter().all(|product| fine.contains(product))
}

impl Session {
    pub fn load_weights(&mut self, path: &Path, prefix: &str, key: Key) -> Result<()> {
        let prefix = if prefix.is_empty() { String::new() } else { format!("{prefix}.") };
        let (mut tensors, _) = tensors::read(path)?;
        tensors.iter_mut().for_each(|tensor| tensor.name.insert_str(0, &prefix));
        let refuse = |name: &str, message: String| {
            new_error(ErrorKind::File, format!("{} {message}", path.display())).site(name).fail()
        };

        let graph = &self.record.graph;
        let declared = || self.record.parameters.iter().map(|parameter| graph.input(parameter.id));
        for Tensor { name, shape: given, .. } in &tensors {
            let Some(input) = declared().find(|input| *input.name == *name) else {
                return refuse(
                    name,
                    format!(
                        "has this tensor, but the parameters are {}; use another prefix, or rename a layer",
                        quoted(self.parameter_names())
                    ),
                );
            };
            if !merges(given, &input.order.iter().map(|&dim| self.sizes()[dim]).collect::<Vec<_>>())
            {
                return refuse(
                    name,
                    format!(
                        "gives it the shape {given:?}, but it is {}; make the layer match",
                        shape(graph, &input.order, self.sizes())
                    ),
                );
            }
        }
        let is_lacking = |name: &&str| {
            !prefix.is_empty()
                && name.starts_with(&prefix)
                && tensors.iter().all(|tensor| tensor.name != *name)
        };
        if let Some(name) = self.parameter_names().find(is_lacking) {
            return refuse(name, "has no tensor for this parameter; make the layer match".into());
        }

        let before = self.snapshot();
        tensors
            .iter()
            .try_for_each(|tensor| self.set(&tensor.name, &tensor.elements, key))
            .inspect_err(|_| self.restore(&before))
    }
}
