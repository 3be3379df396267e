//! The graph: its tables of dimensions, inputs and nodes, and the nodes without arguments.

use std::collections::BTreeMap;
use std::panic::Location;
use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::{DimId, Dims, Extent, Noise, Op};

/// A node of one [`Graph`]. Arguments have smaller ids than their users.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(u32);

impl NodeId {
    /// Its position among the graph's nodes.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// An input of one [`Graph`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InputId(u32);

impl InputId {
    /// Its position among the graph's inputs.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The type of a node's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ty {
    /// A number in the program's precision.
    Float,
    /// A position along some dimension.
    Index,
    /// True or false.
    Bool,
}

/// What an input holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Changes only when the caller writes it.
    Data,
    /// Is being fitted.
    Parameter,
    /// The optimiser's moments.
    Optimiser,
    /// One number that only the caller writes, and may change at every step: a rate or a weight.
    Setting,
}

/// A tensor that the executor holds between runs.
#[derive(Clone, Debug)]
pub struct Input {
    /// For reports and errors.
    pub name: Arc<str>,
    /// Its dimensions, in the order in which callers list its elements.
    pub order: Vec<DimId>,
    /// What it holds.
    pub role: Role,
    /// The node that reads it.
    pub node: NodeId,
}

/// What caused a node, for the memory report.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// The site or parameter that it serves.
    pub site: Option<Arc<str>>,
    /// The line of the user's source.
    pub location: Option<&'static Location<'static>>,
    /// Whether it belongs to the adjoint pass.
    pub adjoint: bool,
}

/// One operation on earlier nodes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    /// The operation.
    pub op: Op,
    /// Its arguments.
    pub args: SmallVec<[NodeId; 3]>,
    /// The dimensions along which the result varies.
    pub dims: Dims,
    /// The type of the result.
    pub ty: Ty,
}

#[derive(Clone, Debug)]
struct Dimension {
    name: Arc<str>,
    extent: Extent,
    hint: Option<usize>,
}

/// A growing set of nodes in which equal nodes are one. Its constructors simplify as they build,
/// so a result may lack a dimension of its arguments.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    dims: Vec<Dimension>,
    inputs: Vec<Input>,
    nodes: IndexSet<Node, FxBuildHasher>,
    origins: Vec<Origin>,

    pub(crate) next: BTreeMap<NodeId, NodeId>,
    /// Given to each node made from now on.
    pub origin: Origin,
}

impl std::ops::Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }
}

impl Graph {
    /// Adds a dimension.
    pub fn add_dim(&mut self, name: &str, extent: Extent) -> DimId {
        let extent = match extent {
            Extent::SameAs(other) => Extent::SameAs(self.root(other)),
            own => own,
        };
        self.dims.push(Dimension { name: name.into(), extent, hint: None });
        DimId(self.dims.len() as u32 - 1)
    }

    /// Every dimension.
    pub fn dim_ids(&self) -> impl Iterator<Item = DimId> + use<> {
        (0..self.dims.len() as u32).map(DimId)
    }

    /// The name of `dim`.
    pub fn dim_name(&self, dim: DimId) -> &str {
        &self.dims[dim.index()].name
    }

    /// Where the size of `dim` comes from.
    pub fn extent(&self, dim: DimId) -> Extent {
        self.dims[dim.index()].extent
    }

    /// The dimension that `dim` takes its size from, which may be itself.
    pub fn root(&self, dim: DimId) -> DimId {
        match self.extent(dim) {
            Extent::SameAs(root) => root,
            _ => dim,
        }
    }

    /// The size of `dim`, if it cannot change.
    pub fn fixed_size(&self, dim: DimId) -> Option<usize> {
        match self.extent(self.root(dim)) {
            Extent::Fixed(size) => Some(size),
            _ => None,
        }
    }

    /// Whether two dimensions have the same size whatever the data.
    pub fn same_size(&self, a: DimId, b: DimId) -> bool {
        self.root(a) == self.root(b)
            || self.fixed_size(a).is_some_and(|size| self.fixed_size(b) == Some(size))
    }

    /// Records a typical size of a run-time dimension. Hints steer cost, never meaning.
    pub fn hint(&mut self, dim: DimId, size: usize) {
        let root = self.root(dim);
        self.dims[root.index()].hint = Some(size);
    }

    /// The typical number of elements that `dims` span; a size without a hint counts as large.
    pub fn typical_count(&self, dims: &[DimId]) -> f64 {
        let size = |&dim: &DimId| self.fixed_size(dim).or(self.dims[self.root(dim).index()].hint);
        dims.iter().map(|dim| size(dim).unwrap_or(1 << 16) as f64).product()
    }

    /// Adds an input and returns it with the node that reads it.
    pub fn add_input(
        &mut self,
        name: &str,
        order: &[DimId],
        ty: Ty,
        role: Role,
    ) -> (InputId, NodeId) {
        let id = InputId(self.inputs.len() as u32);
        let node = self.intern(Op::Input(id), &[], order.into(), ty);
        self.inputs.push(Input { name: name.into(), order: order.to_vec(), role, node });
        (id, node)
    }

    /// Every input.
    pub fn input_ids(&self) -> impl Iterator<Item = InputId> + use<> {
        (0..self.inputs.len() as u32).map(InputId)
    }

    /// The description of an input.
    pub fn input(&self, id: InputId) -> &Input {
        &self.inputs[id.index()]
    }

    /// How many nodes there are.
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// What first caused `node`.
    pub fn origin_of(&self, node: NodeId) -> &Origin {
        &self.origins[node.index()]
    }

    /// Attributes to `site` whatever `root` needs and no other site has claimed.
    pub fn claim(&mut self, root: NodeId, site: &Arc<str>) {
        let mut pending = vec![root];
        while let Some(node) = pending.pop() {
            let owner = &mut self.origins[node.index()].site;
            if owner.is_none() {
                *owner = Some(site.clone());
                pending.extend(self.sources(node));
            }
        }
    }

    /// `roots` and all that they need, arguments before their users.
    pub fn cone(&self, roots: &[NodeId]) -> Vec<NodeId> {
        self.cone_until(roots, |_| false)
    }

    /// Like [`Graph::cone`], but neither enters nor lists the nodes that `stop` picks.
    pub fn cone_until(&self, roots: &[NodeId], stop: impl Fn(NodeId) -> bool) -> Vec<NodeId> {
        let mut seen = FxHashSet::default();
        let mut pending = roots.to_vec();
        let mut found = Vec::new();
        while let Some(node) = pending.pop() {
            if !stop(node) && seen.insert(node) {
                found.push(node);
                pending.extend(self.sources(node));
            }
        }
        found.sort_unstable();
        found
    }

    /// For each of `nodes`, which are a cone: whether it is, or follows from, one that `is_cause` picks.
    pub fn downstream(
        &self,
        nodes: &[NodeId],
        is_cause: impl Fn(NodeId) -> bool,
    ) -> FxHashMap<NodeId, bool> {
        let mut follows = nodes.iter().map(|&node| (node, is_cause(node))).collect();
        self.propagate(nodes, &mut follows, |_, own: &mut bool, _, &source| {
            source && !std::mem::replace(own, true)
        });
        follows
    }

    /// For `roots` and all that they need: whether it stays the same as long as the data do.
    pub fn fixed_by_data(&self, roots: &[NodeId]) -> FxHashMap<NodeId, bool> {
        let mut fixed = self.downstream(&self.cone(roots), |node| self.changes_by_itself(node));
        fixed.values_mut().for_each(|changes| *changes = !*changes);
        fixed
    }

    /// Whether `node` may change although neither the data nor its arguments do.
    pub fn changes_by_itself(&self, node: NodeId) -> bool {
        match self[node].op {
            Op::Input(input) => self.input(input).role != Role::Data,
            Op::Placeholder(_) | Op::Random(..) | Op::Store(_) | Op::AddInto(_) => true,
            _ => false,
        }
    }

    /// The dimensions that computing `node` loops over.
    pub fn loop_dims(&self, node: NodeId) -> Dims {
        let Node { op, args, dims, .. } = &self[node];
        match op {
            Op::Reduce(_, over) | Op::Contract(_, over) => dims.union(over),
            Op::Scatter { over, .. } => self.dims_of(args).union(over),
            _ => dims.clone(),
        }
    }

    /// The dimensions along which `node` reads other positions of argument `slot` than its own.
    pub fn mixed_dims(&self, node: NodeId, slot: usize) -> Dims {
        match &self[node].op {
            Op::Reduce(_, over) | Op::Contract(_, over) | Op::Scatter { over, .. } => over.clone(),
            Op::Rename { from, .. } | Op::Shift { from, .. } => Dims::one(*from),
            Op::Gather(along) if slot == 0 => along[..].into(),
            _ => Dims::default(),
        }
    }

    pub(crate) fn dims_of(&self, nodes: &[NodeId]) -> Dims {
        nodes.iter().flat_map(|&node| self[node].dims.iter().copied()).collect()
    }

    pub(crate) fn intern(&mut self, op: Op, args: &[NodeId], dims: Dims, ty: Ty) -> NodeId {
        let (at, is_new) = self.nodes.insert_full(Node { op, args: args.into(), dims, ty });
        if is_new {
            self.origins.push(self.origin.clone());
        }
        NodeId(at as u32)
    }

    /// A constant of any type.
    pub fn typed_constant(&mut self, value: f64, ty: Ty) -> NodeId {
        self.intern(Op::Const(value.to_bits()), &[], Dims::default(), ty)
    }

    /// A constant number.
    pub fn constant(&mut self, value: f64) -> NodeId {
        self.typed_constant(value, Ty::Float)
    }

    /// The node of a constant number that the graph already has.
    pub fn find_constant(&self, value: f64) -> Option<NodeId> {
        let node = Node {
            op: Op::Const(value.to_bits()),
            args: SmallVec::new(),
            dims: Dims::default(),
            ty: Ty::Float,
        };
        self.nodes.get_index_of(&node).map(|at| NodeId(at as u32))
    }

    /// The value of `node`, if it is a constant.
    pub fn as_constant(&self, node: NodeId) -> Option<f64> {
        match self[node].op {
            Op::Const(bits) => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    /// The size of `dim`, as a number.
    pub fn size(&mut self, dim: DimId) -> NodeId {
        match self.fixed_size(dim) {
            Some(size) => self.constant(size as f64),
            None => self.intern(Op::Size(self.root(dim)), &[], Dims::default(), Ty::Float),
        }
    }

    /// The positions along `dim`.
    pub fn iota(&mut self, dim: DimId) -> NodeId {
        self.intern(Op::Iota(dim), &[], Dims::one(dim), Ty::Index)
    }

    /// A new value for a [`crate::Rewrite`] to supply.
    pub fn placeholder(&mut self, dims: Dims, ty: Ty) -> NodeId {
        self.intern(Op::Placeholder(self.nodes.len() as u32), &[], dims, ty)
    }

    /// One draw from `stream` for each element of `dims`.
    pub fn random(&mut self, noise: Noise, stream: u32, dims: Dims) -> NodeId {
        self.intern(Op::Random(noise, stream), &[], dims, Ty::Float)
    }

    /// See [`Op::Sealed`].
    pub fn seal(&mut self, x: NodeId) -> NodeId {
        self.intern(Op::Sealed, &[x], self[x].dims.clone(), self[x].ty)
    }

    /// See [`Op::AddInto`].
    pub fn add_into(&mut self, input: InputId, scatter: NodeId) -> NodeId {
        let dims = self[self.input(input).node].dims.clone();
        assert!(matches!(self[scatter].op, Op::Scatter { .. }) && self[scatter].dims == dims);
        self.intern(Op::AddInto(input), &[scatter], dims, Ty::Float)
    }

    /// Overwrites `input` with `value`.
    pub fn store(&mut self, input: InputId, value: NodeId) -> NodeId {
        let Node { dims, ty, .. } = self[self.input(input).node].clone();
        assert!(self[value].dims.within(&dims), "a stored value fits its input");
        self.intern(Op::Store(input), &[value], dims, ty)
    }
}
