//! Missing indices and flags. They read as 0, so only their `present` input tells them apart.

use rustc_hash::FxHashMap;
use sumout_ir::{Binary, Graph, NodeId, Ty};
use sumout_model::record::{Doubt, Record};
use sumout_model::{WarningKind, present_in};

const READS_A_GAP: &str = "where it is not masked, it reads an index or a flag that is missing, \
                           and takes that for 0; mask it there too, or put a latent in the missing \
                           value's place with `select`";

/// For each input of `record` that has one, the input that says where it is present.
pub(crate) fn presences(record: &Record) -> FxHashMap<NodeId, NodeId> {
    let graph = &record.graph;
    let inputs = || record.inputs.iter().map(|input| graph.input(input.id));
    let by_name: FxHashMap<&str, NodeId> = inputs().map(|own| (&*own.name, own.node)).collect();
    let mut presences = FxHashMap::default();
    for flags in inputs() {
        if let Some(&source) = present_in(&flags.name).and_then(|name| by_name.get(name))
            && graph[source].dims == graph[flags.node].dims
        {
            presences.insert(source, flags.node);
        }
    }
    presences
}

/// For each index or flag among `presences`, where it is missing.
pub(crate) fn gaps(
    graph: &mut Graph,
    presences: &FxHashMap<NodeId, NodeId>,
) -> FxHashMap<NodeId, NodeId> {
    let mut gaps = FxHashMap::default();
    for (&source, &is_present) in presences {
        if graph[source].ty != Ty::Float {
            gaps.insert(source, graph.not(is_present));
        }
    }
    gaps
}

/// Gives each observation and factor of the neutral `record` a doubt where it reads a gap.
pub(crate) fn doubt_gaps_that_are_read(record: &mut Record) {
    let presences = presences(record);
    let Record { graph, model, .. } = record;
    let gaps = gaps(graph, &presences);
    for site in model.iter_mut().filter(|site| !gaps.is_empty() && site.is_evidence()) {
        let fixed = graph.fixed_by_data(&site.masks);
        let is_undefined = graph.may_be_undefined(&[site.log_density], &gaps)[0];
        if graph.as_constant(is_undefined).is_none() && site.masks.iter().all(|mask| fixed[mask]) {
            let unmasked = graph.all_of(&site.masks);
            let arises = graph.binary(Binary::And, unmasked, is_undefined);
            site.doubts.push(Doubt { arises, kind: WarningKind::Ambiguous, message: READS_A_GAP });
        }
    }
}
