//! Unknowns as *parts*: one number, or one vector, for each element of a unit's plates. A few
//! numbers are written out, so that their arithmetic runs in vectors along the plates.
//!
//! ```text
//! b[groups, 3]        three numbers
//! w[10, 2]            one vector of 20
//! w[features, 2]      two vectors, if the data size the features
//! ```

use std::collections::BTreeMap;
use std::ops::Range;

use sumout_ir::{Binary, DimId, Dims, Extent, Graph, NodeId, Square, Ty, Unary};
use sumout_model::record::Site;
use sumout_model::{ErrorKind, Result};

use super::linear::Linear;

/// An unknown of at most this many numbers is written out.
const WRITTEN_OUT: usize = 6;
/// None is, if they would be more than this together. The work of tracing grows with the cube of
/// the parts.
const ALL_WRITTEN_OUT: usize = 24;
const MOST_PARTS: usize = 96;

pub struct Part {
    /// Its position along each dense dimension that is written out.
    positions: Vec<(DimId, usize)>,
    /// For a vector, the dimensions of the model that it lists, and those that stand for it in the
    /// algebra. If it lists several, they are fixed.
    vector: Option<(Dims, Square)>,
}

/// What a coefficient multiplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Column {
    /// The part of this number. The coefficient has its [`Part::along`].
    Part(usize),
    /// 1.
    Offset,
}

/// A linear function of some parts. A column that is absent is 0.
pub type Form = BTreeMap<Column, NodeId>;

/// Some nodes that stand for one unknown, and the numbers of its parts.
#[derive(Clone)]
pub struct Unknown {
    pub nodes: Vec<NodeId>,
    pub parts: Range<usize>,
}

/// All the parts of a cluster.
pub struct Parts {
    all: Vec<Part>,
    /// The most numbers of an unknown that is written out.
    written_out: usize,
}

impl std::ops::Index<usize> for Parts {
    type Output = Part;

    fn index(&self, number: usize) -> &Part {
        &self.all[number]
    }
}

impl Part {
    pub fn square(&self) -> Option<Square> {
        self.vector.as_ref().map(|&(_, square)| square)
    }

    /// The dimension of its numbers, if it has several.
    pub fn along(&self) -> Dims {
        self.square().iter().map(|square| square.rows).collect()
    }

    /// The same as the second side of a matrix.
    pub fn across(&self) -> Dims {
        self.square().iter().map(|square| square.columns).collect()
    }

    /// `node` with [`Part::across`] in place of [`Part::along`].
    pub fn turned(&self, graph: &mut Graph, node: NodeId) -> NodeId {
        self.square().map_or(node, |square| graph.rename(node, square.rows, square.columns))
    }

    /// The opposite.
    pub fn turned_back(&self, graph: &mut Graph, node: NodeId) -> NodeId {
        self.square().map_or(node, |square| graph.rename(node, square.columns, square.rows))
    }

    /// `node`, in which the sides of `other`, a part of the same shape, stand for its own.
    pub fn renamed(&self, graph: &mut Graph, node: NodeId, other: &Self) -> NodeId {
        let Some((own, other)) = self.square().zip(other.square()) else { return node };
        let node: NodeId = graph.rename(node, own.rows, other.rows);
        graph.rename(node, own.columns, other.columns)
    }

    /// Where the dimensions that are written out are at its positions.
    fn is_here(&self, graph: &mut Graph) -> NodeId {
        let mut conditions: Vec<NodeId> = Vec::new();
        for &(dim, position) in &self.positions {
            conditions.push(is_at(graph, dim, position));
        }
        graph.all_of(&conditions)
    }

    /// The unknown's value, if one number of this part is 1 and all others are 0.
    fn seed(&self, graph: &mut Graph) -> NodeId {
        let mut is_set: NodeId = self.is_here(graph);
        if let Some((own, square)) = &self.vector {
            let [listed, position] =
                [&own[..], &[square.rows]].map(|dims| flat_position(graph, dims));
            let is_same: NodeId = graph.binary(Binary::Equal, listed, position);
            is_set = graph.binary(Binary::And, is_set, is_same);
        }
        graph.to_float(is_set)
    }

    /// Its own numbers of `whole`, which has the unknown's dimensions.
    pub fn of(&self, graph: &mut Graph, mut whole: NodeId) -> NodeId {
        for &(dim, position) in &self.positions {
            whole = at_position(graph, whole, dim, position);
        }
        let Some((own, square)) = &self.vector else { return whole };
        let mut rest: NodeId = flat_position(graph, &[square.rows]);
        for &dim in own[1..].iter().rev() {
            // Half a position keeps the quotient clear of a whole number, whatever it rounds to.
            let size: NodeId = graph.size(dim);
            let middle: NodeId = graph.with_number(Binary::Add, rest, 0.5);
            let quotient: NodeId = graph.binary(Binary::Div, middle, size);
            let quotient: NodeId = graph.unary(Unary::Floor, quotient);
            let taken: NodeId = graph.mul(quotient, size);
            let digit: NodeId = graph.sub(rest, taken);
            let index: NodeId = graph.to_index(digit, dim);
            whole = graph.gather(whole, dim, index);
            rest = quotient;
        }
        let index: NodeId = graph.to_index(rest, own[0]);
        graph.gather(whole, own[0], index)
    }
}

/// The number of each element of `dims`, with the last changing fastest.
fn flat_position(graph: &mut Graph, dims: &[DimId]) -> NodeId {
    let mut number: NodeId = graph.constant(0.0);
    for &dim in dims {
        let size: NodeId = graph.size(dim);
        let before: NodeId = graph.mul_or_zero(number, size);
        let position: NodeId = graph.iota(dim);
        let position: NodeId = graph.to_float(position);
        number = graph.add(before, position);
    }
    number
}

/// Where `dim` is at `position`.
fn is_at(graph: &mut Graph, dim: DimId, position: usize) -> NodeId {
    let positions: NodeId = graph.iota(dim);
    let positions: NodeId = graph.to_float(positions);
    graph.with_number(Binary::Equal, positions, position as f64)
}

/// `node` at one `position` of `dim`. The zeros and ones of a seed fold to constants.
pub fn at_position(graph: &mut Graph, node: NodeId, dim: DimId, position: usize) -> NodeId {
    let index: NodeId = graph.typed_constant(position as f64, Ty::Index);
    graph.gather_early(node, dim, index)
}

/// Every combination of positions along `dims`, if they are fixed and there are at most `most`.
pub fn combinations(
    graph: &Graph,
    dims: &[DimId],
    most: usize,
) -> Option<Vec<Vec<(DimId, usize)>>> {
    let mut all: Vec<Vec<(DimId, usize)>> = vec![Vec::new()];
    for &dim in dims {
        let size: usize = graph.fixed_size(dim).filter(|size| size * all.len() <= most)?;
        let longer = |own: &Vec<_>| (0..size).map(|at| [&own[..], &[(dim, at)]].concat()).collect();
        all = all.iter().flat_map::<Vec<_>, _>(longer).collect();
    }
    Some(all)
}

impl Parts {
    /// None yet, for unknowns with these dense dimensions.
    pub fn new(graph: &Graph, unknowns: &[Dims]) -> Self {
        let sizes = unknowns.iter().map(|dense| graph.typical_count(dense) as usize);
        let count: usize = sizes.filter(|&size| size <= WRITTEN_OUT).sum();
        Self { all: Vec::new(), written_out: if count > ALL_WRITTEN_OUT { 1 } else { WRITTEN_OUT } }
    }

    /// Adds the parts of an unknown of `site`, which `nodes` stand for.
    pub fn add(
        &mut self,
        graph: &mut Graph,
        site: &Site,
        nodes: &[NodeId],
        dense: &Dims,
    ) -> Result<Unknown> {
        let size = |dim: &DimId| graph.fixed_size(*dim).unwrap_or(usize::MAX);
        let longest: Option<DimId> = dense.iter().copied().max_by_key(size);
        let own: Dims = match longest {
            Some(dim) if graph.fixed_size(dim).is_none() => Dims::one(dim),
            _ if graph.typical_count(dense) > self.written_out as f64 => dense.clone(),
            _ => Dims::default(),
        };
        let first: usize = self.all.len();
        let all = combinations(graph, &dense.without(&own), MOST_PARTS);
        let Some(all) = all.filter(|all| first + all.len() <= MOST_PARTS) else {
            let message = format!(
                "it is summed out together with more than {MOST_PARTS} separate numbers and \
                 vectors, or with a matrix whose sides the data both size; use plates and scans \
                 in place of Rust loops, and give one side of a matrix a small fixed size"
            );
            return site.error(ErrorKind::TooLarge, message).fail();
        };
        for positions in all {
            let vector = (!own.is_empty()).then(|| (own.clone(), sides_like(graph, &own)));
            self.all.push(Part { positions, vector });
        }
        Ok(Unknown { nodes: nodes.to_vec(), parts: first..self.all.len() })
    }

    /// `root` as a function of `unknowns`.
    pub fn form(&self, graph: &mut Graph, root: NodeId, unknowns: &[Unknown]) -> Form {
        let is_source = |node: NodeId| unknowns.iter().any(|own| own.nodes.contains(&node));
        let linear = Linear::new(graph, &[root], is_source);
        let mut form = Form::new();
        for Unknown { nodes, parts } in unknowns {
            for number in parts.clone().filter(|_| nodes.iter().any(|&node| linear.has(node))) {
                let seed: NodeId = self[number].seed(graph);
                let found = linear.map(graph, root, nodes, seed, &self[number].along());
                form.extend(found.map(|node| (Column::Part(number), node)));
            }
        }
        form.extend(linear.offset(graph, root).map(|node| (Column::Offset, node)));
        form
    }

    /// The value of `unknown`, from those of its parts.
    pub fn assemble(&self, graph: &mut Graph, unknown: &Unknown, values: &Form) -> NodeId {
        let mut whole: Option<NodeId> = None;
        for number in unknown.parts.clone() {
            let part: &Part = &self[number];
            let mut value: NodeId = values[&Column::Part(number)];
            if let Some((own, square)) = &part.vector {
                let position: NodeId = flat_position(graph, own);
                let index: NodeId = graph.to_index(position, square.rows);
                value = graph.gather(value, square.rows, index);
            }
            let is_here: NodeId = part.is_here(graph);
            whole = Some(whole.map_or(value, |others| graph.select(is_here, value, others)));
        }
        whole.unwrap_or_else(|| graph.constant(0.0))
    }

    /// The dimensions that a coefficient of `column` has for it.
    pub fn along(&self, column: Column) -> Dims {
        match column {
            Column::Part(number) => self[number].along(),
            Column::Offset => Dims::default(),
        }
    }
}

fn sides_like(graph: &mut Graph, dims: &[DimId]) -> Square {
    let name: String = graph.dim_names(dims);
    let extent: Extent = match dims {
        &[dim] => Extent::SameAs(dim),
        _ => Extent::Fixed(graph.typical_count(dims) as usize),
    };
    let [rows, columns, spare, turn] = ["row", "column", "spare", "turn"]
        .map(|purpose| graph.add_dim(&format!("({name} {purpose})"), extent));
    Square { rows, columns, spare, turn }
}

/// Σ `a` × `b` over `dims`.
pub fn dot(graph: &mut Graph, a: NodeId, b: NodeId, dims: &Dims) -> NodeId {
    let terms: NodeId = graph.mul(a, b);
    graph.sum(terms, dims)
}

/// Adds `term` to the `column` of `form`.
pub fn add_to(graph: &mut Graph, form: &mut Form, column: Column, term: NodeId) {
    let total: NodeId = form.get(&column).map_or(term, |&known| graph.add(known, term));
    form.insert(column, total);
}

/// `form` with `change` made to each coefficient, and without those that become 0.
pub fn map_form(
    graph: &mut Graph,
    form: &Form,
    mut change: impl FnMut(&mut Graph, NodeId) -> NodeId,
) -> Form {
    let mut changed: Form =
        form.iter().map(|(&column, &node)| (column, change(graph, node))).collect();
    changed.retain(|_, node| graph.as_constant(*node) != Some(0.0));
    changed
}
