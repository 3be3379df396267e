//! Finds the first site at fault, and its first element that is.

use sumout_ir::{DimId, Graph, NodeId, Precision};
use sumout_model::record::Subsample;
use sumout_model::{Error, ErrorKind, Result, new_error};
use sumout_objective::Joint;
use sumout_objective::checks::Suspect;

use super::message::describe;

/// The means to look for a fault.
pub struct Search<'a> {
    /// Computes some nodes that have no dimensions, always at the same draws.
    pub evaluate: &'a mut dyn FnMut(Graph, Vec<NodeId>) -> Result<Vec<f64>>,
    pub precision: Precision,
    /// The minibatches whose rows are at hand.
    pub batches: Vec<(DimId, Subsample)>,
}

/// An element that is at fault.
struct Element {
    /// Its position along each dimension.
    row: Vec<(String, usize)>,
    /// The number to quote.
    number: String,
}

/// The error for a loss that is not finite although no site is at fault.
pub fn overflow() -> Error {
    let message =
        "the loss overflows although each of its terms is finite; rescale the data, or use f64";
    new_error(ErrorKind::NotFinite, message).into()
}

impl Search<'_> {
    /// The error for the first of `suspects` that is at fault, if any is.
    pub fn first_fault(
        &mut self,
        mut graph: Graph,
        joint: &Joint,
        suspects: &[Suspect],
    ) -> Result<Option<Error>> {
        if suspects.is_empty() {
            return Ok(None);
        }
        let counts = suspects.iter().map(|suspect| suspect.count(&mut graph)).collect();
        let counts = (self.evaluate)(graph.clone(), counts)?;
        let Some(at) = counts.iter().position(|&count| count > 0.0) else { return Ok(None) };
        let suspect = &suspects[at];
        let Element { row, number } = self.first_element(graph.clone(), suspect)?;
        Ok(Some(describe(suspect, &graph, joint, &number).row(row).into()))
    }

    /// Narrows the hits down along one dimension after another, so that nothing large is read back.
    fn first_element(&mut self, mut graph: Graph, suspect: &Suspect) -> Result<Element> {
        let &Suspect { mut hits, mut shown, .. } = suspect;
        let order = search_order(&graph, suspect);

        let mut roots = Vec::new();
        let mut names = Vec::new();
        for mut dim in order {
            let along = graph.max(hits, &graph[hits].dims.without(&[dim]));
            let mut first = graph.argmax(along, dim);
            hits = graph.gather(hits, dim, first);
            shown = graph.gather(shown, dim, first);
            // Of a minibatch, the user knows the row in the data, not the place in the batch.
            if let Some((_, source)) = self.batches.iter().find(|(batch, _)| *batch == dim) {
                first = graph.gather(source.indices, dim, first);
                dim = source.full;
            }
            roots.push(first);
            names.push(graph.dim_name(dim).to_owned());
        }
        roots.push(shown);

        let found = (self.evaluate)(graph, roots)?;
        let (&number, positions) = found.split_last().expect("the number comes last");
        let row = names.into_iter().zip(positions.iter().map(|&at| at as usize)).collect();
        Ok(Element { row, number: in_digits(number, self.precision) })
    }
}

/// The dimensions along which the elements of `suspect` are searched, outermost first.
pub(super) fn search_order(graph: &Graph, suspect: &Suspect) -> Vec<DimId> {
    let plates = &suspect.site.plates;
    let dims = graph[suspect.hits].dims.union(&graph[suspect.shown].dims);
    let mut order: Vec<DimId> = plates.iter().copied().filter(|&dim| dims.has(dim)).collect();
    order.extend(dims.without(plates).iter());
    order
}

/// `number` with no more digits than `precision` has.
pub(super) fn in_digits(number: f64, precision: Precision) -> String {
    match precision {
        Precision::F32 => (number as f32).to_string(),
        Precision::F64 => number.to_string(),
    }
}
