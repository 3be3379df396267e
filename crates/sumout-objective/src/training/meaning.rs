//! What each parameter stands for, as far as the record shows. That gives it a unit of length.

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::{InputId, NodeId, Op, Unary};
use sumout_model::record::{Family, Record};

/// What a parameter is to the guide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// The mean of a normal. This parameter has the logarithm of its scale, element by element.
    Location(InputId),
    /// Such a logarithm.
    LogScale,
    /// What ties the sites of an automatic guide together, relative to their scales.
    Coupling,
    /// The weights of a network, or anything else that starts at random and is no location.
    Weights,
    /// Anything else.
    Other,
}

/// The meaning of each of the record's parameters.
pub fn meanings(record: &Record) -> Vec<Meaning> {
    let graph = &record.graph;
    let parameters = &record.parameters;
    let starts: Vec<NodeId> = parameters.iter().map(|parameter| parameter.start).collect();
    let is_noise = |node: NodeId| matches!(graph[node].op, Op::Random(..));
    let is_random = graph.downstream(&graph.cone(&starts), is_noise);
    let of_start =
        |start: &NodeId| if is_random[start] { Meaning::Weights } else { Meaning::Other };
    let mut meanings: Vec<Meaning> = starts.iter().map(of_start).collect();

    for position in weights_of_calls(record) {
        meanings[position] = Meaning::Weights;
    }
    let mut normals = written_normals(record);
    for guide in &record.automatic {
        let is_point = guide.family == Family::Point;
        let own = if is_point { Meaning::Other } else { Meaning::Coupling };
        meanings[guide.parameters.clone()].fill(own);
        let sites = guide.sites.iter().filter(|_| !is_point);
        normals.extend(sites.map(|site| [site.location, site.location + 1]));
    }
    for [location, scale] in normals {
        meanings[location] = Meaning::Location(parameters[scale].id);
        meanings[scale] = Meaning::LogScale;
    }
    meanings
}

/// The positions of the parameters that an external network takes as its weights. Their starts are
/// random too, but were drawn by its own library.
fn weights_of_calls(record: &Record) -> Vec<usize> {
    let graph = &record.graph;
    if !graph.has_calls() {
        return Vec::new();
    }
    let sites = record.model.iter().chain(&record.guide);
    let roots: Vec<NodeId> = sites.flat_map(|site| [site.value, site.log_density]).collect();
    let mut weights: FxHashSet<NodeId> = FxHashSet::default();
    for node in graph.cone(&roots) {
        if let Op::External(external, _) = &graph[node].op {
            let args = graph[node].args.iter().zip(&external.inputs);
            weights.extend(args.filter(|(_, port)| port.is_shared).map(|(&arg, _)| arg));
        }
    }
    (0..record.parameters.len())
        .filter(|&at| weights.contains(&record.parameters[at].value))
        .collect()
}

/// The positions of the location and the scale of each normal site in the guide that has a
/// parameter of one shape for each.
fn written_normals(record: &Record) -> Vec<[usize; 2]> {
    let graph = &record.graph;
    let positions: FxHashMap<InputId, usize> =
        record.parameters.iter().map(|parameter| parameter.id).zip(0..).collect();
    let position = |node: NodeId| {
        let whole = if let Op::Gather(_) = graph[node].op { graph[node].args[0] } else { node };
        let Op::Input(input) = graph[whole].op else { return None };
        positions.get(&input).copied()
    };
    let logarithm = |node: NodeId| match graph[node].op {
        Op::Unary(Unary::Exp) => position(graph[node].args[0]),
        _ => None,
    };
    let order = |at: usize| &graph.input(record.parameters[at].id).order;
    let forms = record.guide.iter().filter_map(|site| site.normal);
    let pairs = forms.filter_map(|form| Some([position(form.loc)?, logarithm(form.scale)?]));
    pairs.filter(|&[location, scale]| order(location) == order(scale)).collect()
}
