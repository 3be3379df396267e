//! Loading parameters that another library saved.

use std::path::Path;

use sumout_data::tensors::{Entry, TensorFile};
use sumout_ir::InputId;
use sumout_model::bind::shape;
use sumout_model::record::quoted;
use sumout_model::{ErrorKind, Result, new_error};

use super::state::Fit;

/// 1, and the product of each prefix of `sizes`.
fn running_products(sizes: &[usize]) -> Vec<usize> {
    let mut products: Vec<usize> = vec![1];
    for &size in sizes {
        products.push(products[products.len() - 1].saturating_mul(size));
    }
    products
}

/// Whether `shape` is `sizes` with some neighbours merged, as PyTorch merges gates and units.
fn merges(shape: &[usize], sizes: &[usize]) -> bool {
    let coarse = running_products(shape);
    let fine = running_products(sizes);
    coarse.last() == fine.last() && coarse.iter().all(|product| fine.contains(product))
}

impl Fit {
    /// Sets parameters from a safetensors file, such as PyTorch's `state_dict`.
    ///
    /// The tensor `weight` goes to the parameter `prefix.weight`, or to `weight` if `prefix` is
    /// empty. Each tensor needs a parameter of its shape and, given a prefix, each parameter under
    /// it needs a tensor. If the file is refused, nothing changes.
    pub fn load_weights(&mut self, path: impl AsRef<Path>, prefix: &str) -> Result<()> {
        self.runtime.check_device()?;
        let path = path.as_ref();
        let prefix = if prefix.is_empty() { String::new() } else { format!("{prefix}.") };
        let file = TensorFile::open(path)?;
        let mut tensors = file.entries().to_vec();
        for tensor in &mut tensors {
            tensor.name.insert_str(0, &prefix);
        }
        let inputs = self.match_weights(path, &prefix, &tensors)?;

        let key = self.key();
        self.runtime.all_or_nothing(&inputs, |runtime| {
            for tensor in &tensors {
                file.with_elements(tensor, |element| {
                    runtime.set_from(&tensor.name, tensor.count(), element, key)
                })??;
            }
            Ok(())
        })
    }

    /// The parameter that each of `tensors` goes to.
    fn match_weights(&self, path: &Path, prefix: &str, tensors: &[Entry]) -> Result<Vec<InputId>> {
        let refuse = |name: &str, message: &str| {
            new_error(ErrorKind::File, format!("{} {message}", path.display())).site(name).fail()
        };
        let runtime = &self.runtime;
        let mut inputs = Vec::new();
        for Entry { name, shape: given, .. } in tensors {
            let Ok(parameter) = runtime.parameter(name) else {
                let message = format!(
                    "has this tensor, but the parameters are {}; use another prefix, or rename a \
                     layer",
                    quoted(self.parameters())
                );
                return refuse(name, &message);
            };
            if !merges(given, &runtime.shape(parameter.id)) {
                let order = &runtime.graph().input(parameter.id).order;
                let own = shape(runtime.graph(), order, runtime.sizes());
                let message =
                    format!("gives it the shape {given:?}, but it is {own}; make the layer match");
                return refuse(name, &message);
            }
            inputs.push(parameter.id);
        }
        let needs_tensor = |name: &&str| !prefix.is_empty() && name.starts_with(prefix);
        for name in self.parameters().filter(needs_tensor) {
            if tensors.iter().all(|tensor| tensor.name != name) {
                return refuse(name, "has no tensor for this parameter; make the layer match");
            }
        }
        Ok(inputs)
    }
}
