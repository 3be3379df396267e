//! Who reads and writes what within one region.

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::{DimId, Dims, Graph, InputId, Op, Reduction};
use sumout_plan::{Instruction, Place, View, Work};

use super::scan::is_scan;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    Input(InputId),
    Buffer(usize),
    Tile(usize),
}

pub fn location(view: &View) -> Option<Location> {
    match view.place {
        Place::Const(_) => None,
        Place::Input(input) => Some(Location::Input(input)),
        Place::Buffer(buffer) => Some(Location::Buffer(buffer)),
        Place::Tile(start) => Some(Location::Tile(start)),
    }
}

/// The location of a value that outlives its region.
pub fn stored(view: &View) -> Option<Location> {
    location(view).filter(|location| !matches!(location, Location::Tile(_)))
}

/// The operation, unless the instruction is one of the planner's own.
pub fn op<'a>(graph: &'a Graph, instruction: &Instruction) -> Option<&'a Op> {
    matches!(instruction.work, Work::Compute | Work::Product).then(|| &graph[instruction.node].op)
}

/// The dimensions that an instruction sums over or scatters into.
pub fn folded(graph: &Graph, instruction: &Instruction) -> Dims {
    match op(graph, instruction) {
        Some(Op::Reduce(_, over) | Op::Contract(_, over)) => over.clone(),
        Some(Op::Scatter { into, over }) => over.union(into),
        _ => Dims::default(),
    }
}

/// The dimensions along which an instruction takes argument `slot` from other positions than its
/// own.
pub fn looked_up(graph: &Graph, instruction: &Instruction, slot: usize) -> Dims {
    match op(graph, instruction) {
        Some(Op::Gather(along)) if slot == 0 => along[..].into(),
        Some(&Op::Rename { from, to }) => [from, to].into_iter().collect(),
        _ => Dims::default(),
    }
}

pub struct Uses {
    /// For each argument of each instruction, the earlier one that computed it.
    pub sources: Vec<Vec<Option<usize>>>,
    /// For each instruction, those that read it, once for each argument.
    pub readers: Vec<Vec<usize>>,
    pub written: FxHashSet<Location>,
    /// Whether each instruction replaces what the region has read.
    pub overwrites: Vec<bool>,
}

impl Uses {
    pub fn new(instructions: &[Instruction]) -> Self {
        let mut writers = FxHashMap::<Location, usize>::default();
        let mut read = FxHashSet::default();
        let mut sources = Vec::new();
        let mut readers = vec![Vec::new(); instructions.len()];
        let mut overwrites = Vec::new();
        for (at, Instruction { out, args, work, .. }) in instructions.iter().enumerate() {
            let own: Vec<Option<usize>> =
                args.iter().map(|view| writers.get(&location(view)?).copied()).collect();
            for &source in own.iter().flatten() {
                readers[source].push(at);
            }
            read.extend(
                args.iter()
                    .zip(&own)
                    .filter(|(_, source)| source.is_none())
                    .filter_map(|(view, _)| location(view)),
            );
            sources.push(own);
            let target = location(out).expect("nothing writes a constant");
            overwrites.push(read.contains(&target) || matches!(work, Work::Accumulate(_)));
            writers.insert(target, at);
        }
        Self { sources, readers, written: writers.into_keys().collect(), overwrites }
    }

    /// Whether an instruction takes what the region writes from other positions of `dim`.
    pub fn reads_across(&self, graph: &Graph, instruction: &Instruction, dim: DimId) -> bool {
        instruction.args.iter().enumerate().any(|(slot, view)| {
            location(view).is_some_and(|location| self.written.contains(&location))
                && looked_up(graph, instruction, slot).has(dim)
        })
    }

    /// Whether the whole region can be done for one position of `dim` after another, in any order.
    pub fn can_hoist(&self, graph: &Graph, instructions: &[Instruction], dim: DimId) -> bool {
        instructions.iter().enumerate().all(|(at, instruction)| {
            let has = instruction.loop_dims.has(dim);
            let folds = folded(graph, instruction).has(dim);
            let scatters_in_place = matches!(op(graph, instruction), Some(Op::Scatter { .. }))
                && !crosses_threads(graph, instruction);
            let is_needed_whole = folds
                && (!self.readers[at].is_empty()
                    || matches!(instruction.out.place, Place::Tile(_)));
            !(self.reads_across(graph, instruction, dim)
                || is_needed_whole
                || (self.overwrites[at] && !has)
                || (scatters_in_place && (folds || !has)))
        })
    }

    /// Splits the instructions into an early list and a late one, for two launches. The late list
    /// holds all that depends on a stored result that `is_awaited`. It is empty if the split would
    /// be wrong: a tile does not outlive its launch, and an early write could replace what a late
    /// instruction has yet to read.
    pub fn stages(
        &self,
        instructions: &[Instruction],
        is_awaited: impl Fn(&Instruction) -> bool,
    ) -> [Vec<Instruction>; 2] {
        let is_tile = |at: usize| matches!(instructions[at].out.place, Place::Tile(_));
        let sources = |at: usize| self.sources[at].iter().flatten().copied();
        let mut is_late = Vec::<bool>::new();
        for at in 0..instructions.len() {
            is_late.push(sources(at).any(|source| {
                is_late[source] || (!is_tile(source) && is_awaited(&instructions[source]))
            }));
        }
        let can_split = (0..instructions.len()).all(|at| {
            if is_late[at] {
                sources(at).all(|source| is_late[source] || !is_tile(source))
            } else {
                !self.overwrites[at]
            }
        });
        let mut stages = [Vec::new(), Vec::new()];
        for (instruction, is_late) in instructions.iter().zip(is_late) {
            stages[usize::from(can_split && is_late)].push(instruction.clone());
        }
        stages
    }

    /// The instructions in sets that have nothing to do with each other.
    pub fn components(&self, instructions: &[Instruction]) -> Vec<Vec<Instruction>> {
        let mut sets = petgraph::unionfind::UnionFind::new(instructions.len());
        let mut first_user = FxHashMap::default();
        for (at, instruction) in instructions.iter().enumerate() {
            let views = instruction.args.iter().chain([&instruction.out]);
            let shared = views.filter_map(stored).filter(|own| self.written.contains(own));
            for location in shared {
                let first = *first_user.entry(location).or_insert(at);
                sets.union(at, first);
            }
            for &source in self.sources[at].iter().flatten() {
                sets.union(at, source);
            }
        }
        let mut components = std::collections::BTreeMap::<usize, Vec<Instruction>>::new();
        for (at, instruction) in instructions.iter().enumerate() {
            components.entry(sets.find_mut(at)).or_default().push(instruction.clone());
        }
        components.into_values().collect()
    }
}

/// Whether several positions of the region's dimension add to one cell of the result.
pub fn crosses_threads(graph: &Graph, instruction: &Instruction) -> bool {
    instruction.partial.is_some() || adds_in_place(graph, instruction)
}

pub fn adds_in_place(graph: &Graph, instruction: &Instruction) -> bool {
    matches!(
        (op(graph, instruction), instruction.out.place),
        (Some(Op::Scatter { .. }), Place::Input(_))
    )
}

/// Whether an instruction cannot share a pass with those of other regions.
pub fn needs_own_job(graph: &Graph, instruction: &Instruction) -> bool {
    adds_in_place(graph, instruction) || is_scan(graph, instruction)
}

/// How an instruction combines its terms, if it has several.
pub fn reduction(graph: &Graph, instruction: &Instruction) -> Reduction {
    match op(graph, instruction) {
        Some(Op::Reduce(reduction, _)) => *reduction,
        _ => Reduction::Sum,
    }
}
