//! A model as a plate diagram, in Graphviz's language.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use sumout_ir::{DimId, Graph, NodeId};

use crate::record::{self, Record, SiteKind};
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
    format!(
        "\"{}\"",
        text.replace('&', "&amp;")
            .replace('\\', "\\\\")
            .replace('"', "\\\"")
            .replace('\n', "\\n")
            .replace(char::is_control, " ")
    )
}

fn vertices(Record { graph, model, parameters, deterministics, .. }: &Record) -> Vec<Vertex> {
    let sites = model.iter().filter(|site| !site.family.is_empty()).map(|site| Vertex {
        label: format!("{}\n{}", site.name, site.short_family()),
        style: match site.kind {
            SiteKind::Observed => "style=filled, fillcolor=gray85",
            SiteKind::Finite(_) => "peripheries=2",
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

/// The vertices that number `own` reads, each with whether it does so at an earlier step of a scan.
fn parents(
    graph: &Graph,
    owners: &FxHashMap<NodeId, usize>,
    own: usize,
    vertex: &Vertex,
) -> BTreeSet<(usize, bool)> {
    let mut pending: Vec<_> = vertex.causes.iter().map(|&node| (node, false)).collect();
    let mut seen = BTreeSet::new();
    let mut found = BTreeSet::new();
    while let Some((node, is_earlier)) = pending.pop() {
        match owners.get(&node) {
            _ if !seen.insert((node, is_earlier)) => {}
            Some(&owner) if owner != own || is_earlier => _ = found.insert((owner, is_earlier)),
            _ => pending.extend(
                graph[node]
                    .args
                    .iter()
                    .map(|&arg| (arg, is_earlier))
                    .chain(graph.next_of(node).map(|next| (next, true))),
            ),
        }
    }
    found
}

/// The plate diagram of `model`, for Graphviz's `dot -Tsvg`.
///
/// Observed sites are grey, sites that are summed out have two rings, deterministic values are boxes, and
/// parameters have no outline. A dashed arrow comes from an earlier step of a scan.
pub fn diagram(model: impl Fn(&Trace)) -> Result<String> {
    let record = record::trace(Outline::default(), model)?;
    let graph = &record.graph;
    let vertices = vertices(&record);
    let mut lines = vec![
        "digraph {".to_owned(),
        "  labelloc=b; labeljust=r; fontname=Helvetica; node [fontname=Helvetica];".into(),
    ];

    let mut order: Vec<usize> = (0..vertices.len()).collect();
    let mut open: &[DimId] = &[];
    order.sort_by_key(|&at| &vertices[at].plates);
    for at in order {
        let Vertex { label, style, plates, .. } = &vertices[at];
        let shared = open.iter().zip(plates).take_while(|(a, b)| a == b).count();
        lines.extend(open[shared..].iter().map(|_| "  }".into()));
        for (depth, &dim) in plates.iter().enumerate().skip(shared) {
            let size = graph.fixed_size(dim).map(|size| format!(" {size}")).unwrap_or_default();
            lines.push(format!(
                "  subgraph cluster_{at}_{depth} {{ style=rounded; label={};",
                literal(&format!("{}{size}", graph.dim_name(dim)))
            ));
        }
        lines.push(format!("  n{at} [label={}, {style}];", literal(label)));
        open = plates;
    }
    lines.extend(open.iter().map(|_| "  }".into()));

    let owners = vertices
        .iter()
        .enumerate()
        .rev()
        .filter_map(|(at, vertex)| Some((vertex.value?, at)))
        .collect();
    for (at, vertex) in vertices.iter().enumerate() {
        let arrow = |(parent, is_earlier): (usize, bool)| {
            format!("  n{parent} -> n{at}{};", if is_earlier { " [style=dashed]" } else { "" })
        };
        lines.extend(parents(graph, &owners, at, vertex).into_iter().map(arrow));
    }
    Ok(lines.join("\n") + "\n}\n")
}
