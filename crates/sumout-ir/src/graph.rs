//! The graph: its tables of dimensions, inputs and nodes, and the nodes without arguments.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::sharded::Part;
use crate::tables::{List, Set};
use crate::{
    Args, DimId, Dims, Extent, Input, InputId, Node, NodeId, Noise, Op, Origin, Role, Signature, Ty,
};

#[derive(Clone, Debug)]
struct Dimension {
    name: Arc<str>,
    extent: Extent,
    hint: Option<usize>,
    /// How many labels the data have for it.
    label_count: Option<usize>,
    /// Whether a dimension of another size may yet take its place.
    is_stand_in: bool,
}

/// A growing, hash-consed set of nodes: building the same node twice gives the same id. Its
/// constructors simplify as they build, so a result may lack a dimension of its arguments.
///
/// A clone shares the nodes that there are so far, and so is cheap.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    dims: List<Dimension>,
    inputs: List<Input>,
    signatures: Set<Arc<Signature>>,
    nodes: Set<Node>,
    origins: Set<Origin>,
    /// For each bound carry, the node that it takes from the step before.
    pub(crate) next: BTreeMap<NodeId, NodeId>,
    /// For each root dimension that is sharded, the part that this process has.
    pub(crate) parts: BTreeMap<DimId, Part>,
    /// See [`Graph::is_first`].
    pub(crate) is_first: Option<NodeId>,
    /// Given to each node made from now on.
    pub origin: Origin,
    /// Whether it is meant for a GPU, where work that many threads share is cheap and reading
    /// results is dear. Like the hint of a size, it changes no value.
    pub is_for_gpu: bool,
    /// How many dimensions only serve to divide work, which depends on the device. A random stream
    /// that is numbered by a later dimension leaves these out.
    pub working_dims: usize,
}

impl std::ops::Index<NodeId> for Graph {
    type Output = Node;

    #[inline]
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
        self.dims.push(Dimension {
            name: name.into(),
            extent,
            hint: None,
            label_count: None,
            is_stand_in: false,
        });
        DimId(self.dims.len() as u32 - 1)
    }

    /// That of a dimension with a position for each `len` of `whole`, the last perhaps for fewer.
    pub fn extent_of_blocks(&self, whole: DimId, len: usize) -> Extent {
        match self.fixed_size(whole) {
            Some(size) => Extent::Fixed(size.div_ceil(len)),
            None => Extent::Blocks(self.root(whole), len),
        }
    }

    /// Adds such a dimension.
    pub fn add_blocks(&mut self, name: &str, whole: DimId, len: usize) -> DimId {
        let blocks: DimId = self.add_dim(name, self.extent_of_blocks(whole, len));
        self.hint(blocks, (self.typical_count(&[whole]) as usize).div_ceil(len));
        blocks
    }

    /// Every dimension.
    pub fn dim_ids(&self) -> impl ExactSizeIterator<Item = DimId> + use<> {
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

    /// Records a typical size of a run-time dimension. Hints affect cost, never results.
    pub fn hint(&mut self, dim: DimId, size: usize) {
        let root = self.root(dim);
        self.dims.get_mut(root.index()).hint = Some(size);
    }

    /// Records how many labels the data have for a run-time dimension. No simplification uses that.
    pub fn note_labels(&mut self, dim: DimId, count: usize) {
        let root = self.root(dim);
        self.dims.get_mut(root.index()).label_count = Some(count);
    }

    /// The size of `dim` in the data that the graph was traced for, if anything has told it.
    pub fn known_size(&self, dim: DimId) -> Option<usize> {
        let root: &Dimension = &self.dims[self.root(dim).index()];
        self.fixed_size(dim).or(root.hint).or(root.label_count)
    }

    /// Says that a [`Redimension`](crate::Redimension) may replace `dim`, so that its size is never
    /// folded into a constant.
    pub fn mark_stand_in(&mut self, dim: DimId) {
        let root = self.root(dim);
        self.dims.get_mut(root.index()).is_stand_in = true;
    }

    /// See [`Graph::mark_stand_in`].
    pub fn is_stand_in(&self, dim: DimId) -> bool {
        self.dims[self.root(dim).index()].is_stand_in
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

    /// The input that `node` reads, which must be one.
    pub fn input_of(&self, node: NodeId) -> InputId {
        let Op::Input(input) = self[node].op else { unreachable!("it is an input") };
        input
    }

    /// How many nodes there are.
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// Frees the tables by which equal nodes are found, unless a clone has them too. They are made
    /// again when a node is next built.
    pub fn drop_index(&mut self) {
        self.signatures.drop_index();
        self.nodes.drop_index();
        self.origins.drop_index();
    }

    /// Each signature that some node has.
    pub fn signatures(&self) -> impl Iterator<Item = &Signature> {
        self.signatures.iter().map(Arc::as_ref)
    }

    /// What first caused `node`.
    pub fn origin_of(&self, node: NodeId) -> &Origin {
        &self.origins[self[node].origin() as usize]
    }

    /// Attributes to `site` whatever `root` needs and no other site has claimed.
    pub fn claim(&mut self, root: NodeId, site: &Arc<str>) {
        let mut pending = vec![root];
        while let Some(node) = pending.pop() {
            let origin = self.origin_of(node);
            if origin.site.is_none() {
                let claimed = Origin { site: Some(site.clone()), ..*origin };
                self.nodes.get_mut(node.index()).set_origin(self.origins.insert(claimed));
                pending.extend(self.sources(node));
            }
        }
    }

    /// Every dimension of `nodes`.
    pub fn dims_of(&self, nodes: &[NodeId]) -> Dims {
        nodes.iter().flat_map(|&node| self[node].dims.iter().copied()).collect()
    }

    pub(crate) fn intern(&mut self, op: Op, args: &[NodeId], dims: Dims, ty: Ty) -> NodeId {
        let signature = self.signatures.insert(Signature { op, dims, ty });
        let signature = self.signatures[signature as usize].clone();
        let count = self.nodes.len();
        let at = self.nodes.insert(Node { args: Args::new(args), signature });
        if self.nodes.len() > count {
            let origin = self.current_origin();
            self.nodes.get_mut(count).set_origin(origin);
        }
        NodeId(at)
    }

    /// The position of [`Graph::origin`] among the origins.
    fn current_origin(&mut self) -> u32 {
        let known = self.origins.position(&self.origin);
        known.unwrap_or_else(|| self.origins.insert(self.origin.clone()))
    }

    /// A constant of any type.
    pub fn typed_constant(&mut self, value: f64, ty: Ty) -> NodeId {
        self.intern(Op::Const(value.to_bits()), &[], Dims::default(), ty)
    }

    /// A constant number.
    pub fn constant(&mut self, value: f64) -> NodeId {
        self.typed_constant(value, Ty::Float)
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
        let root = self.root(dim);
        match self.fixed_size(root) {
            Some(size) if !self.is_stand_in(root) => self.constant(size as f64),
            _ => self.intern(Op::Size(root), &[], Dims::default(), Ty::Float),
        }
    }

    /// The positions along `dim`.
    pub fn iota(&mut self, dim: DimId) -> NodeId {
        self.intern(Op::Iota(dim), &[], Dims::one(dim), Ty::Index)
    }

    /// A new value for a [`Rewrite`](crate::Rewrite) to supply.
    pub fn placeholder(&mut self, dims: Dims, ty: Ty) -> NodeId {
        self.intern(Op::Placeholder(self.nodes.len() as u32), &[], dims, ty)
    }

    /// See [`Op::Training`].
    pub fn training(&mut self) -> NodeId {
        self.intern(Op::Training, &[], Dims::default(), Ty::Bool)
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
        let Signature { dims, ty, .. } = Signature::clone(&self[self.input(input).node]);
        assert!(self[value].dims.within(&dims), "a stored value fits its input");
        self.intern(Op::Store(input), &[value], dims, ty)
    }
}
