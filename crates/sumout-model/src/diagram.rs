//! A model as a plate diagram, in Graphviz's language.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use sumout_ir::{DimId, Graph, NodeId};

use crate::recorded::{Record, SiteKind};
use crate::tracer::trace;
use crate::{Outline, Result, Trace};

struct Vertex {
    label: String,
    style: &'static str,
    plates: Vec<DimId>,
    /// The node that others read it by.
    value: Option<NodeId>,
    /// The nodes that it is made from.
    causes: Vec<NodeId>,
}

/// `text` as a quoted string that Graphviz shows as it is.
fn literal(text: &str) -> String {
    let escaped = text
        .replace('&', "&amp;")
        .replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('\n', "\\n")
        .replace(char::is_control, " ");
    format!("\"{escaped}\"")
}

fn vertices(Record { graph, model, parameters, deterministics, .. }: &Record) -> Vec<Vertex> {
    let sites = model.iter().filter(|site| !site.family.is_empty()).map(|site| Vertex {
        label: format!("{}\n{}", site.name, site.short_family()),
        style: match site.kind {
            SiteKind::Observed => "style=filled, fillcolor=gray85",
            SiteKind::Finite(_) | SiteKind::Integrated => "peripheries=2",
            SiteKind::Factor => "shape=box, style=filled, fillcolor=gray85",
            SiteKind::Latent | SiteKind::Drawn { .. } => "shape=ellipse",
        },
        plates: site.plates.clone(),
        value: (site.kind != SiteKind::Factor && graph.as_constant(site.value).is_none())
            .then_some(site.value),
        causes: [&[site.log_density, site.inside, site.scale][..], &site.masks].concat(),
    });
    let plates: BTreeSet<DimId> =
        model.iter().flat_map(|site| site.plates.iter().copied()).collect();
    let other = |label: &str, style: &'static str, order: &[DimId], node: NodeId| Vertex {
        label: label.into(),
        style,
        plates: order.iter().copied().filter(|dim| plates.contains(dim)).collect(),
        value: Some(node),
        causes: vec![node],
    };
    let parameters = parameters
        .iter()
        .map(|parameter| graph.input(parameter.id))
        .map(|input| other(&input.name, "shape=plain", &input.order, input.node));
    let named = deterministics
        .iter()
        .map(|named| other(&named.name, "shape=box", &named.order, named.node));
    sites.chain(parameters).chain(named).collect()
}

/// Something that a vertex reads: a node, or another vertex by its number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Read<T> {
    source: T,
    /// Whether it is read at an earlier step of a scan.
    is_earlier: bool,
}

/// The vertices that `vertex`, number `own`, reads. `owners` gives the vertex of each node that has
/// one.
fn parents(
    graph: &Graph,
    owners: &FxHashMap<NodeId, usize>,
    own: usize,
    vertex: &Vertex,
) -> BTreeSet<Read<usize>> {
    let mut pending: Vec<Read<NodeId>> =
        vertex.causes.iter().map(|&source| Read { source, is_earlier: false }).collect();
    let mut seen: BTreeSet<Read<NodeId>> = BTreeSet::new();
    let mut found: BTreeSet<Read<usize>> = BTreeSet::new();
    while let Some(read) = pending.pop() {
        if !seen.insert(read) {
            continue;
        }
        let Read { source: node, is_earlier } = read;
        if let Some(&owner) = owners.get(&node)
            && (owner != own || is_earlier)
        {
            found.insert(Read { source: owner, is_earlier });
            continue;
        }
        pending.extend(graph[node].args.iter().map(|&source| Read { source, is_earlier }));
        if let Some(next) = graph.next_of(node) {
            pending.push(Read { source: next, is_earlier: true });
        }
    }
    found
}

/// Adds a line for each vertex, inside a cluster for each of its plates.
fn write_vertices(graph: &Graph, vertices: &[Vertex], lines: &mut Vec<String>) {
    let close = |plates: &[DimId]| vec!["  }".to_owned(); plates.len()];
    let mut order: Vec<usize> = (0..vertices.len()).collect();
    order.sort_by_key(|&at| &vertices[at].plates);
    let mut open: &[DimId] = &[];
    for at in order {
        let Vertex { label, style, plates, .. } = &vertices[at];
        let shared = open.iter().zip(plates).take_while(|(a, b)| a == b).count();
        lines.extend(close(&open[shared..]));
        for (depth, &dim) in plates.iter().enumerate().skip(shared) {
            let size = graph.fixed_size(dim).map(|size| format!(" {size}")).unwrap_or_default();
            let title = literal(&format!("{}{size}", graph.dim_name(dim)));
            lines.push(format!("  subgraph cluster_{at}_{depth} {{ style=rounded; label={title};"));
        }
        lines.push(format!("  n{at} [label={}, {style}];", literal(label)));
        open = plates;
    }
    lines.extend(close(open));
}

/// Adds a line for each arrow.
fn write_arrows(graph: &Graph, vertices: &[Vertex], lines: &mut Vec<String>) {
    // Where two vertices have one node, the first owns it.
    let mut owners: FxHashMap<NodeId, usize> = FxHashMap::default();
    for (at, vertex) in vertices.iter().enumerate() {
        if let Some(node) = vertex.value {
            owners.entry(node).or_insert(at);
        }
    }
    for (at, vertex) in vertices.iter().enumerate() {
        for Read { source, is_earlier } in parents(graph, &owners, at, vertex) {
            let style = if is_earlier { " [style=dashed]" } else { "" };
            lines.push(format!("  n{source} -> n{at}{style};"));
        }
    }
}

/// The plate diagram of `model`, for Graphviz's `dot -Tsvg`.
///
/// Observed sites are grey, sites that are summed out have two rings, deterministic values are
/// boxes, and parameters have no outline. A dashed arrow comes from an earlier step of a scan.
///
/// ```
/// use sumout::{diagram, prelude::*};
///
/// let dot = diagram(|m| {
///     let mean = m.sample("mean", Normal::new(0.0, 1.0));
///     let rows = m.plate("rows", 100);
///     rows.observe("y", Normal::new(mean, 1.0), m.input("y", rows));
/// })?;
/// assert!(dot.contains(r#"label="rows 100""#));
/// assert!(dot.contains("n0 -> n1;")); // from mean to y
/// # Ok::<(), sumout::Error>(())
/// ```
pub fn diagram(model: impl Fn(&Trace)) -> Result<String> {
    let record = trace(Outline::default(), model)?;
    let graph = &record.graph;
    let vertices = vertices(&record);
    let mut lines = vec![
        "digraph {".to_owned(),
        "  labelloc=b; labeljust=r; fontname=Helvetica; node [fontname=Helvetica];".into(),
    ];
    write_vertices(graph, &vertices, &mut lines);
    write_arrows(graph, &vertices, &mut lines);
    Ok(lines.join("\n") + "\n}\n")
}
