//! Where each latent's numbers lie in a sampler's position.

use std::ops::Range;

use sumout_ir::random::Key;
use sumout_model::Result;
use sumout_objective::DensityLatent;
use sumout_runtime::{Query, Runtime};

/// One latent's part of a position.
pub struct Block {
    pub span: Range<usize>,
    /// The coordinate of each of its numbers, if some have none.
    coordinates: Option<Vec<Option<usize>>>,
}

impl Block {
    /// The part of `latent`, from the coordinate `start` on.
    pub fn new(runtime: &mut Runtime, latent: &DensityLatent, start: usize) -> Result<Self> {
        let graph = runtime.graph();
        let order = graph.input(latent.input).order.clone();
        if graph.as_constant(latent.free.node) == Some(1.0) {
            return Ok(Self {
                span: start..start + runtime.sizes().count(&order),
                coordinates: None,
            });
        }
        let query = Query::new(graph.clone(), vec![latent.free.node]);
        let mut coordinates = Vec::new();
        let mut end = start;
        for flag in runtime.elements(query, &order, Key::default())? {
            let is_free = flag != 0.0;
            coordinates.push(is_free.then_some(end));
            end += usize::from(is_free);
        }
        Ok(Self { span: start..end, coordinates: Some(coordinates) })
    }

    /// The coordinate of the latent's element `number`, unless the others settle it.
    pub fn coordinate(&self, number: usize) -> Option<usize> {
        match &self.coordinates {
            Some(coordinates) => coordinates[number],
            None => Some(self.span.start + number),
        }
    }
}
