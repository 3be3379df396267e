//! What passes between a session and kept draws: the model's own parameters, and latents.

use rustc_hash::FxHashSet;
use sumout_data::tensors::Tensor;
use sumout_ir::{InputId, NodeId};
use sumout_model::{ErrorKind, Result, new_error};
use sumout_plan::text::extents;

use super::Draws;
use crate::array::named_sizes;
use crate::objective::Objective;
use crate::session::Session;

impl Session {
    /// The parameters that the model reads, whatever its guide is.
    fn of_model(&self, objective: &Objective) -> Vec<InputId> {
        let (sites, named) = &objective.neutral;
        let graph = &self.record.graph;
        let of_sites = sites.iter().flat_map(|site| {
            [site.log_density, site.inside, site.scale].into_iter().chain(site.masks.clone())
        });
        let read: FxHashSet<NodeId> = graph
            .cone(&of_sites.chain(named.iter().map(|named| named.node)).collect::<Vec<_>>())
            .into_iter()
            .collect();
        self.record
            .parameters
            .iter()
            .map(|parameter| parameter.id)
            .filter(|&id| read.contains(&graph.input(id).node))
            .collect()
    }

    pub fn model_parameters(&self, objective: &Objective) -> Vec<Tensor> {
        let tensor = |input: InputId| Tensor {
            name: self.record.graph.input(input).name.to_string(),
            shape: self.shape(input),
            elements: self.machine.input(&self.record.graph, input),
        };
        self.of_model(objective).into_iter().map(tensor).collect()
    }

    pub fn take_parameters(&mut self, objective: &Objective, tensors: &[Tensor]) -> Result<()> {
        for input in self.of_model(objective) {
            let name = &self.record.graph.input(input).name;
            let shape = self.shape(input);
            let Some(tensor) =
                tensors.iter().find(|tensor| tensor.name == **name && tensor.shape == shape)
            else {
                let message = format!(
                    "the draws were made without a parameter of this name and the shape {shape:?}; use the model that made them"
                );
                return new_error(ErrorKind::InvalidInput, message).site(name).fail();
            };
            self.machine.write(&self.record.graph, input, &|at| tensor.elements[at]);
        }
        Ok(())
    }

    /// The series of `draws` for the latent that the parameter `name` holds.
    pub fn series_of(&self, name: &str, draws: &Draws) -> Result<usize> {
        let at = draws.find(name, false)?;
        let parameter = self.parameter(name)?;
        let graph = &self.record.graph;
        let kept = &draws.manifest.series[at].dims;
        let own = named_sizes(graph, &graph.input(parameter.id).order, self.sizes());
        if *kept != own {
            let message = format!(
                "its draws are over [{}], but here it is over [{}]; keep all its rows, and use data of the same sizes",
                extents(kept),
                extents(&own)
            );
            return new_error(ErrorKind::DimensionMismatch, message)
                .site(name)
                .at(parameter.line)
                .fail();
        }
        Ok(at)
    }
}
