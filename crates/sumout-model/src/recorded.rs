//! What tracing leaves behind.

use std::panic::Location;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use sumout_contract::Step;
use sumout_ir::{DimId, Dims, Graph, InputId, NodeId, Sizes, Square};

use crate::automatic::{AutomaticGuide, Family};
use crate::growth::GrowthLimit;
use crate::wording::quoted;
use crate::{ErrorKind, NewError, Warning, WarningKind, new_error};

/// A line of the user's source.
pub type Line = &'static Location<'static>;

/// A model and its guide, over one graph.
#[derive(Clone, Debug, Default)]
pub struct Record {
    /// Every value.
    pub graph: Graph,
    /// The model's sites, in order.
    pub model: Vec<Site>,
    /// The guide's sites, in order.
    pub guide: Vec<Site>,
    /// The sites of the guide that share one draw.
    pub joint_draws: Vec<JointDraw>,
    /// For some sites of the guide, by name, a placeholder for the elements that count in the loss.
    pub counted: FxHashMap<Arc<str>, NodeId>,
    /// The parts of the guide's densities whose means are known.
    pub averaged: Vec<Averaged>,
    /// The data that it reads.
    pub inputs: Vec<Input>,
    /// What is fitted.
    pub parameters: Vec<Parameter>,
    /// Those of them that are running statistics.
    pub running: Vec<Running>,
    /// The automatic guides, in order.
    pub automatic: Vec<AutomaticGuide>,
    /// Values that are computed only when asked for.
    pub deterministics: Vec<Named>,
    /// For the batch dimension of each subsampled plate, where it is drawn from.
    pub subsamples: FxHashMap<DimId, Subsample>,
    /// The plate whose rows come from a stream. It is a minibatch of all the stream's rows.
    pub streamed: Option<DimId>,
    /// For the minibatches of sharded plates, the rows that the model asks of all ranks together.
    pub shared_batches: FxHashMap<DimId, usize>,
    /// The sparse matrices that it reads.
    pub sparse: Vec<SparseInput>,
    /// The minibatches of their rows.
    pub sparse_batches: Vec<SparseBatch>,
    /// The minibatches along which the model joins neighbours, each with the first line that does.
    pub joined_batches: Vec<(DimId, Line)>,
    /// The dimensions whose sizes follow those that the data give to others, in order.
    pub derived_sizes: Vec<(DimId, DerivedSize)>,
    /// Where each dimension was declared.
    pub dim_lines: FxHashMap<DimId, Line>,
    /// The steps of the log-space einsums that the user wrote.
    pub einsums: Vec<Step>,
    /// The carries that take finitely many values.
    pub finite_carries: Vec<(NodeId, Range)>,
    /// How many random streams are taken.
    pub streams: u32,
    /// The doubts that tracing has raised.
    pub warnings: Vec<Warning>,
    /// For each of the model's sites that is observed at a constant: its position, and the
    /// placeholder by which later sites read it, so that a draw can take the constant's place.
    pub readings: Vec<(usize, NodeId)>,
    /// How large its graph may grow, while it is traced and while a program is made of it.
    pub limit: GrowthLimit,
}

/// A random variable or a factor.
#[derive(Clone, Debug)]
pub struct Site {
    /// Its name.
    pub name: Arc<str>,
    /// Where it was declared.
    pub line: Line,
    /// The type of its distribution; empty for a requirement on a dimension.
    pub family: &'static str,
    /// What it is.
    pub kind: SiteKind,
    /// Its value: a placeholder, unless it is observed or the guide draws it.
    pub value: NodeId,
    /// Its plates, outermost first.
    pub plates: Vec<DimId>,
    /// The dimensions of one of its elements.
    pub event: Vec<DimId>,
    /// Those of them along which its numbers depend on one another.
    pub joint: Dims,
    /// The log density of each element, where the value is inside the support.
    pub log_density: NodeId,
    /// In a model, a draw from its distribution, if that has a sampler.
    pub draw: Option<NodeId>,
    /// If it is observed and has a sampler: its value as numbers, with those that are missing or
    /// masked drawn given the others. A number that cannot be drawn is NaN.
    pub completion: Option<NodeId>,
    /// If it is a vector that the data size, and whose numbers can be drawn given one another.
    pub conditional: Option<Conditional<NodeId>>,
    /// Its parameters, if it is normal or log-normal.
    pub normal: Option<NormalForm>,
    /// In a model, its form if it is normal and `normal` does not say all; see
    /// [`Site::as_gaussian`].
    pub gaussian: Option<Box<Gaussian>>,
    /// Its form, if it is of the gamma family.
    pub exponential: Option<Box<ExponentialForm<NodeId>>>,
    /// In a guide, whether its value is a draw with no gradient.
    pub is_scored: bool,
    /// Whether each element is inside the support.
    pub inside: NodeId,
    /// Like `inside`, but false only at the numbers of an element that are to blame.
    pub inside_by_number: NodeId,
    /// The support, in words.
    pub support: String,
    /// Whether the support is continuous.
    pub is_continuous: bool,
    /// An element counts where all of these hold.
    pub masks: Vec<NodeId>,
    /// The product of its scales, without those of subsampling.
    pub scale: NodeId,
    /// What its distribution's parameters and its scale must meet.
    pub checks: Vec<Check>,
    /// What it may have been given by mistake.
    pub doubts: Vec<Doubt>,
}

/// A node that a guide's log density is linear in.
#[derive(Clone, Copy, Debug)]
pub struct Averaged {
    /// Its value at a draw.
    pub node: NodeId,
    /// Its mean over the draws.
    pub mean: f64,
}

/// One draw of a guide, which is split among several sites.
#[derive(Clone, Debug)]
pub struct JointDraw {
    /// Their positions among the guide's sites.
    pub sites: std::ops::Range<usize>,
    /// The plates in each of whose elements there is a draw.
    pub plates: Dims,
    /// The sites' other dimensions, each of whose positions has its own place in the draw.
    pub listed: Dims,
}

/// A draw of a vector given some of its numbers.
#[derive(Clone, Copy, Debug)]
pub struct Conditional<T> {
    /// A placeholder for those numbers, with NaN for the others.
    pub given: T,
    /// The whole vector.
    pub draw: T,
}

/// Independent normals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NormalForm {
    /// Their means.
    pub loc: NodeId,
    /// Their standard deviations.
    pub scale: NodeId,
    /// Whether they are the logarithms of the site's numbers.
    pub is_of_log: bool,
}

/// A normal site, as summing out sees it.
#[derive(Clone, Copy, Debug)]
pub struct Gaussian {
    /// Its mean.
    pub loc: NodeId,
    /// The standard deviation of each number, or the lower Cholesky factor of their covariance.
    pub scale: NodeId,
    /// The dimensions of that factor.
    pub square: Option<Square>,
    /// The numbers that count, if its mask varies among them.
    pub present: Option<NodeId>,
    /// Set if it is summed out within bounds.
    pub truncation: Option<Truncation>,
}

/// Formulas for any normal within the bounds of a site, in terms of placeholders.
#[derive(Clone, Copy, Debug)]
pub struct Truncation {
    /// The site's own lower and upper bound.
    pub bounds: [NodeId; 2],
    /// Those for the normal's mean, its scale and the two bounds. They have no dimensions.
    pub placeholders: [NodeId; 4],
    /// The logarithm of its mass within them.
    pub log_mass: NodeId,
    /// A draw within them.
    pub draw: NodeId,
    /// The mean of such draws.
    pub mean: NodeId,
    /// Their variance.
    pub variance: NodeId,
}

impl Gaussian {
    fn nodes_mut(&mut self) -> impl Iterator<Item = &mut NodeId> {
        // Only the draw of the formulas has any of the site's dimensions, and none reads the model.
        let formulas =
            self.truncation.iter_mut().flat_map(|own| own.bounds.iter_mut().chain([&mut own.draw]));
        [&mut self.loc, &mut self.scale].into_iter().chain(&mut self.present).chain(formulas)
    }
}

/// A log density that is, for each number, `constant` plus `weights` times two statistics of it.
#[derive(Clone, Copy, Debug)]
pub struct ExponentialForm<T> {
    /// Forms of one family have the same statistics.
    pub family: &'static str,
    /// The natural parameters.
    pub weights: [T; 2],
    /// The term that does not depend on the value.
    pub constant: T,
    /// The expectations of the two statistics.
    pub means: [T; 2],
}

/// How a site gets its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SiteKind {
    /// From the guide.
    Latent,
    /// From the guide, or by summing over its values.
    Finite(Range),
    /// It is normal, and is integrated out.
    Integrated,
    /// From the data.
    Observed,
    /// It has none.
    Factor,
    /// By a reparameterised draw, which is known to lie in the model's support or not.
    Drawn {
        /// Whether it was built from the support of the model's site.
        in_model_support: bool,
    },
}

/// What an index counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Range {
    /// The positions of a dimension.
    Dim(DimId),
    /// 0 and 1.
    Binary,
}

/// A requirement on a value.
#[derive(Clone, Debug)]
pub struct Check {
    /// What the value is called.
    pub name: &'static str,
    /// The value.
    pub value: NodeId,
    /// Where the requirement is met.
    pub holds: NodeId,
    /// The requirement, in words.
    pub requirement: Arc<str>,
    /// Whether a violation makes the density NaN, so that a step need not test for it.
    pub shows: bool,
}

/// A warning that a fit gives if its data and its start call for it.
#[derive(Clone, Debug)]
pub struct Doubt {
    /// Where it is called for.
    pub arises: NodeId,
    /// What it is about.
    pub kind: WarningKind,
    /// The cause and the fix.
    pub message: &'static str,
}

/// Data that the model declares.
#[derive(Clone, Debug)]
pub struct Input {
    /// Its input in the graph.
    pub id: InputId,
    /// Where it was declared.
    pub line: Line,
    /// The dimension that it indexes, if it is an index.
    pub range: Option<DimId>,
    /// Its elements, if the model itself gives them.
    pub constant: Option<Vec<f64>>,
}

/// Something to fit, held on an unconstrained scale.
#[derive(Clone, Debug)]
pub struct Parameter {
    /// Its input in the graph.
    pub id: InputId,
    /// Where it was declared.
    pub line: Line,
    /// Its constrained value.
    pub value: NodeId,
    /// The unconstrained value that it starts from.
    pub start: NodeId,
    /// If the input held a constrained value, the unconstrained one.
    pub inverse: NodeId,
    /// If the input held a constrained value, whether it met the constraint.
    pub admissible: NodeId,
    /// The constraint, in words.
    pub constraint: String,
}

/// A parameter that each step replaces.
#[derive(Clone, Copy, Debug)]
pub struct Running {
    /// Its position among the parameters.
    pub parameter: usize,
    /// What a step leaves in it.
    pub next: NodeId,
}

/// A value with a name.
#[derive(Clone, Debug)]
pub struct Named {
    /// The name.
    pub name: Arc<str>,
    /// Where it was given.
    pub line: Line,
    /// The value.
    pub node: NodeId,
    /// Its dimensions, as results list them.
    pub order: Vec<DimId>,
}

/// The source of a subsampled plate.
#[derive(Clone, Copy, Debug)]
pub struct Subsample {
    /// The dimension of all the rows.
    pub full: DimId,
    /// The row of each element of the batch.
    pub indices: NodeId,
    /// For each element of the batch, the first that has the same row. The fit supplies it.
    pub firsts: NodeId,
}

/// A sparse matrix among the data, as a list of its entries.
#[derive(Clone, Debug)]
pub struct SparseInput {
    /// Its name.
    pub name: Arc<str>,
    /// The dimension of its rows.
    pub rows: DimId,
    /// That of its entries.
    pub entries: DimId,
    /// The row of each entry.
    pub row_of: NodeId,
}

/// The entries that a sparse matrix has in the rows of a minibatch. The fit supplies them.
#[derive(Clone, Copy, Debug)]
pub struct SparseBatch {
    /// The position of the matrix in the record.
    pub matrix: usize,
    /// The dimension of the minibatch.
    pub batch: DimId,
    /// That of these entries, whose size changes with the rows.
    pub entries: DimId,
    /// Where each is among all the entries.
    pub picks: NodeId,
    /// Where its row is in the minibatch.
    pub places: NodeId,
}

/// A size that follows another's: ⌊(`scale` × that + `offset`) / `divisor`⌋.
#[derive(Clone, Copy, Debug)]
pub struct DerivedSize {
    /// The root dimension that it follows.
    pub source: DimId,
    /// The stride of a transposed convolution, and otherwise 1.
    pub scale: i128,
    /// How many more positions it has, before the division.
    pub offset: i128,
    /// The stride of a convolution or a pool, and otherwise 1.
    pub divisor: i128,
}

impl DerivedSize {
    /// What it is if its source has `size` positions. The model refuses any that cannot be.
    pub fn given(self, size: usize) -> usize {
        let whole: i128 = (self.scale * size as i128 + self.offset).max(0);
        usize::try_from(whole / self.divisor).unwrap_or(usize::MAX)
    }
}

impl Record {
    /// Whether any of its automatic guides is of this `family`.
    pub fn has_guide(&self, family: Family) -> bool {
        self.automatic.iter().any(|guide| guide.family == family)
    }

    /// The dimension that the user calls `name`.
    pub(crate) fn dim_called(&self, name: &str) -> crate::Result<DimId> {
        let graph = &self.graph;
        if let Some(dim) = graph.dim_ids().find(|&dim| graph.dim_name(dim) == name) {
            return Ok(dim);
        }
        // The library's own dimensions have their names in parentheses.
        let names = graph.dim_ids().map(|dim| graph.dim_name(dim));
        let dims = quoted(names.filter(|name| !name.starts_with('(')));
        let message = format!("no dimension has this name; the model's are {dims}");
        new_error(ErrorKind::UnknownName, message).site(name).fail()
    }

    /// Whether a parameter lies along `dim` or an alias of it, or a joint draw lists its positions.
    pub fn is_fitted_along(&self, dim: DimId) -> bool {
        let graph = &self.graph;
        let dims = self.parameters.iter().flat_map(|parameter| &graph.input(parameter.id).order);
        let listed = self.joint_draws.iter().flat_map(|draw| draw.listed.iter());
        dims.chain(listed).any(|&own| graph.root(own) == graph.root(dim))
    }

    /// The dimension whose positions `input` gives an identity, by pointing at them. A sparse matrix
    /// points at its rows only to list its entries.
    pub fn groups_of(&self, input: &Input) -> Option<DimId> {
        let node: NodeId = self.graph.input(input.id).node;
        input.range.filter(|_| self.sparse.iter().all(|own| own.row_of != node))
    }

    /// Refuses to join neighbours in a minibatch whose rows are shuffled: one that `is_drawn`
    /// picks, unless it is as large as its plate.
    pub fn check_batch_order(
        &self,
        sizes: &Sizes,
        is_drawn: impl Fn(&Subsample) -> bool,
    ) -> crate::Result<()> {
        for &(batch, line) in &self.joined_batches {
            let subsample = &self.subsamples[&batch];
            if sizes[batch] == sizes[subsample.full] || !is_drawn(subsample) {
                continue;
            }
            let name = self.graph.dim_name(batch);
            let full = self.graph.dim_name(subsample.full);
            let message = format!(
                "the model uses the order of this minibatch, but its rows are drawn at random, so \
                 they are not neighbours in `{full}`; use the whole of `{full}`, subsample whole \
                 sequences, or give a window of rows with `.with({name:?}, ..)`"
            );
            return new_error(ErrorKind::InvalidValue, message).site(name).at(line).fail();
        }
        Ok(())
    }

    /// An error that is the fault of the declaration of `dim`.
    pub(crate) fn dim_error(&self, dim: DimId, kind: ErrorKind, message: String) -> NewError {
        let error: NewError = new_error(kind, message).site(self.graph.dim_name(dim));
        match self.dim_lines.get(&dim) {
            Some(line) => error.at(line),
            None => error,
        }
    }
}

impl Site {
    /// The type of its distribution, without paths.
    pub fn short_family(&self) -> String {
        self.family
            .split_inclusive(['<', ' '])
            .filter_map(|part| part.rsplit("::").next())
            .collect()
    }

    /// Whether it is a latent of a model, of any kind.
    pub fn is_latent(&self) -> bool {
        matches!(self.kind, SiteKind::Latent | SiteKind::Finite(_) | SiteKind::Integrated)
    }

    /// Whether it is one of the library's own checks, and no site of the user's.
    pub fn is_requirement(&self) -> bool {
        self.family.is_empty()
    }

    /// Whether it is an observation or a factor.
    pub fn is_evidence(&self) -> bool {
        matches!(self.kind, SiteKind::Observed | SiteKind::Factor) && !self.is_requirement()
    }

    /// Its form, if it is normal, or its logarithm is.
    pub fn as_gaussian(&self) -> Option<Gaussian> {
        let independent = |NormalForm { loc, scale, .. }: NormalForm| Gaussian {
            loc,
            scale,
            square: None,
            present: None,
            truncation: None,
        };
        self.gaussian.as_deref().copied().or(self.normal.map(independent))
    }

    /// A factor of `log_density` in `plates`, with this site's name and line.
    pub fn factor_like(&self, graph: &mut Graph, log_density: NodeId, plates: Vec<DimId>) -> Self {
        Self {
            name: self.name.clone(),
            line: self.line,
            family: "factor",
            kind: SiteKind::Factor,
            value: log_density,
            plates,
            event: Vec::new(),
            joint: Dims::default(),
            log_density,
            draw: None,
            completion: None,
            conditional: None,
            normal: None,
            gaussian: None,
            exponential: None,
            is_scored: false,
            inside: graph.truth(true),
            inside_by_number: graph.truth(true),
            support: self.support.clone(),
            is_continuous: self.is_continuous,
            masks: Vec::new(),
            scale: graph.constant(1.0),
            checks: Vec::new(),
            doubts: Vec::new(),
        }
    }

    /// Its plates as a set.
    pub fn plate_set(&self) -> Dims {
        self.plates[..].into()
    }

    /// The dimensions of its value, as results list them.
    pub fn order(&self) -> Vec<DimId> {
        [&self.plates[..], &self.event].concat()
    }

    /// Every node that it holds.
    pub fn nodes_mut(&mut self) -> impl Iterator<Item = &mut NodeId> {
        let checks = self.checks.iter_mut().flat_map(|check| [&mut check.value, &mut check.holds]);
        [&mut self.value, &mut self.log_density, &mut self.inside, &mut self.scale]
            .into_iter()
            .chain([&mut self.inside_by_number])
            .chain(&mut self.draw)
            .chain(&mut self.completion)
            .chain(self.conditional.iter_mut().flat_map(|own| [&mut own.given, &mut own.draw]))
            .chain(self.doubts.iter_mut().map(|doubt| &mut doubt.arises))
            .chain(self.normal.iter_mut().flat_map(|normal| [&mut normal.loc, &mut normal.scale]))
            .chain(self.exponential.iter_mut().flat_map(|form| {
                form.weights.iter_mut().chain(&mut form.means).chain([&mut form.constant])
            }))
            .chain(self.gaussian.iter_mut().flat_map(|form| form.nodes_mut()))
            .chain(&mut self.masks)
            .chain(checks)
    }

    /// An error that is this site's fault.
    pub fn error(&self, kind: ErrorKind, message: impl Into<String>) -> NewError {
        new_error(kind, message).site(&self.name).at(self.line)
    }
}
