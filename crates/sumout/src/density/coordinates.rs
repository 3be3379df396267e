//! Where each latent's numbers lie in a sampler's position.

use std::ops::Range;

use sumout_ir::random::Key;
use sumout_model::Result;
use sumout_objective::DensityLatent;
use sumout_runtime::{Placement, Query, Runtime};

/// One latent's part of a position.
pub struct Block {
    pub span: Range<usize>,
    /// The coordinate of each of its numbers, if some have none.
    coordinates: Option<Vec<Option<usize>>>,
    /// A position has the numbers of all ranks.
    placement: Placement,
}

impl Block {
    /// The part of `latent`, from the coordinate `start` on.
    pub fn new(runtime: &mut Runtime, latent: &DensityLatent, start: usize) -> Result<Self> {
        let graph = runtime.graph();
        let order = graph.input(latent.input).order.clone();
        let placement: Placement = runtime.placement(latent.input);
        if graph.as_constant(latent.free.node) == Some(1.0) {
            return Ok(Self {
                span: start..start + placement.count(),
                coordinates: None,
                placement,
            });
        }
        let query = Query::new(graph.clone(), vec![latent.free.node]);
        let mut coordinates = Vec::new();
        let mut end = start;
        let flags: Vec<f64> = runtime.elements(query, &order, Key::default())?;
        placement.gather(
            |own| flags.into_iter().for_each(own),
            |flag| {
                let is_free = flag != 0.0;
                coordinates.push(is_free.then_some(end));
                end += usize::from(is_free);
            },
        );
        runtime.check_device()?;
        Ok(Self { span: start..end, coordinates: Some(coordinates), placement })
    }

    /// The coordinate of this rank's element `number`, unless the others settle it.
    pub fn coordinate(&self, number: usize) -> Option<usize> {
        self.among_all(self.placement.whole(number))
    }

    /// Puts in `position` the elements of all ranks, of which `visit` gives this one's.
    pub fn fill(&self, position: &mut [f64], visit: impl FnOnce(&mut dyn FnMut(f64))) {
        let mut number: usize = 0;
        self.placement.gather(visit, |element| {
            if let Some(coordinate) = self.among_all(number) {
                position[coordinate] = element;
            }
            number += 1;
        });
    }

    fn among_all(&self, number: usize) -> Option<usize> {
        match &self.coordinates {
            Some(coordinates) => coordinates[number],
            None => Some(self.span.start + number),
        }
    }
}
