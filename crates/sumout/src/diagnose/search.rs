//! Finds the first site at fault, and its first element that is.

use sumout_ir::random::Key;
use sumout_ir::{DimId, Graph, NodeId, Precision};
use sumout_model::{Error, ErrorKind, Result, new_error};
use sumout_objective::checks::{self, Suspect};
use sumout_objective::{Joint, Objective};
use sumout_runtime::{Query, Runtime};

use super::message::describe;

/// Refuses data that no parameters could make right.
pub fn check_data(runtime: &mut Runtime, joint: &Joint) -> Result<()> {
    let mut graph = runtime.graph().clone();
    let mut suspects = checks::of_data(&mut graph, joint);
    // Data for a query may lack inputs. Asking once for all saves a search for each suspect.
    let all: Vec<NodeId> = suspects.iter().map(|suspect| suspect.hits).collect();
    if !runtime.holds(&graph, &all) {
        suspects.retain(|suspect| runtime.holds(&graph, &[suspect.hits]));
    }
    match first_fault(runtime, graph, joint, &suspects, Key::default())? {
        Some(fault) => Err(fault),
        None => Ok(()),
    }
}

/// Why a check was broken, or else why the loss is not finite.
pub fn explain_loss(runtime: &mut Runtime, objective: &Objective, key: Key) -> Error {
    let mut graph = runtime.graph().clone();
    let suspects = checks::suspects(&mut graph, objective);
    match first_fault(runtime, graph, &objective.joint, &suspects, key) {
        Ok(Some(error)) | Err(error) => error,
        Ok(None) => {
            let message = "the loss overflows although each of its terms is finite; rescale the \
                           data, or use f64";
            new_error(ErrorKind::NotFinite, message).into()
        }
    }
}

fn first_fault(
    runtime: &mut Runtime,
    mut graph: Graph,
    joint: &Joint,
    suspects: &[Suspect],
    key: Key,
) -> Result<Option<Error>> {
    if suspects.is_empty() {
        return Ok(None);
    }
    let counts = suspects.iter().map(|suspect| suspect.count(&mut graph)).collect();
    let counts = runtime.scalars(Query::new(graph.clone(), counts), key)?;
    let Some(at) = counts.iter().position(|&count| count > 0.0) else { return Ok(None) };
    let suspect = &suspects[at];
    let Element { row, number } = first_element(runtime, graph.clone(), suspect, key)?;
    Ok(Some(describe(suspect, &graph, joint, &number).row(row).into()))
}

/// An element that is at fault.
struct Element {
    /// Its position along each dimension.
    row: Vec<(String, usize)>,
    /// The number to quote.
    number: String,
}

/// Narrows the hits down along one dimension after another, so that nothing large is read back.
fn first_element(
    runtime: &mut Runtime,
    mut graph: Graph,
    suspect: &Suspect,
    key: Key,
) -> Result<Element> {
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
        if let Some(source) = runtime.record().subsamples.get(&dim)
            && runtime.holds(&graph, &[source.indices])
        {
            first = graph.gather(source.indices, dim, first);
            dim = source.full;
        }
        roots.push(first);
        names.push(graph.dim_name(dim).to_owned());
    }
    roots.push(shown);

    let found = runtime.scalars(Query::new(graph, roots), key)?;
    let (&number, positions) = found.split_last().expect("the number comes last");
    let row = names.into_iter().zip(positions.iter().map(|&at| at as usize)).collect();
    Ok(Element { row, number: in_digits(number, runtime.precision()) })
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
