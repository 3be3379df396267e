//! The inputs that an executor holds. The rows of some may be sorted by group, which only a plan
//! with that [`Grouping`] ever sees.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use sumout_ir::{DimId, Dims, InputId, Precision, Sizes, Ty, for_each_offset};
use sumout_plan::{Grouping, Layout, LoadError, Plan, Source};

use crate::memory::Block;
use crate::sorting;
use crate::vector::Real;

pub struct Input {
    pub block: Block,
    layout: Layout,
    ty: Ty,
}

impl Input {
    /// Sets each element from its number in row-major `order`.
    fn fill<T: Real>(&mut self, order: &[DimId], sizes: &Sizes, element: impl Fn(usize) -> T) {
        let cells: &mut [T] = self.block.numbers();
        let Some((&last, outer)) = order.split_last() else { return cells[0] = element(0) };
        let len: usize = sizes[last];
        let step: usize = self.layout.stride(last);
        let mut done: usize = 0;
        for_each_offset(outer, sizes, &|dim| self.layout.stride(dim), 0, &mut |start| {
            let first: usize = done;
            (0..len).for_each(|at| cells[start + at * step] = element(first + at));
            done += len;
        });
    }
}

/// A grouping, with the memory for its runs. The plans that can use it share it.
pub struct Runs {
    grouping: Grouping,
    groups: usize,
    /// The end of each group's run, and then 1 while the rows are sorted.
    ends: Mutex<Block>,
}

impl Runs {
    fn ends(&self) -> MutexGuard<'_, Block> {
        self.ends.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Where kernels find the ends.
    pub fn address(&self) -> usize {
        self.ends().address(0, 0).expose_provenance()
    }

    /// Whether `plan` can run on these runs.
    pub fn serves(&self, plan: &Plan) -> bool {
        plan.grouping.as_ref().is_some_and(|wanted| {
            wanted.index == self.grouping.index
                && plan.shapes.capacity[wanted.groups] == self.groups
                && wanted.columns.iter().all(|column| self.grouping.columns.contains(column))
        })
    }

    /// The runs for `plan`, if it has a grouping.
    pub fn new(plan: &Plan) -> Result<Option<Self>, LoadError> {
        let Some(grouping) = plan.grouping.clone() else { return Ok(None) };
        let groups: usize = plan.shapes.capacity[grouping.groups];
        let ends: Block = Block::new((groups.max(1) + 1) * size_of::<u32>())?;
        Ok(Some(Self { grouping, groups, ends: Mutex::new(ends) }))
    }

    fn has(&self, input: InputId) -> bool {
        self.grouping.index == input || self.grouping.columns.contains(&input)
    }
}

/// The rows as they lie now.
struct Sorted {
    runs: Arc<Runs>,
    /// The sizes at which they were sorted.
    sizes: Sizes,
    /// False if an index was out of range, so that they have stayed as they were.
    has_moved: bool,
}

pub struct Inputs {
    precision: Precision,
    held: Vec<Option<Input>>,
    sorted: Option<Sorted>,
    /// The runs that plans have been given.
    known: Vec<Weak<Runs>>,
}

impl Inputs {
    pub fn new(precision: Precision) -> Self {
        Self { precision, held: Vec::new(), sorted: None, known: Vec::new() }
    }

    pub fn get(&self, index: usize) -> &Input {
        self.held[index].as_ref().expect("inputs are reserved before they are used")
    }

    fn get_mut(&mut self, input: InputId) -> &mut Input {
        self.held[input.index()].as_mut().expect("inputs are reserved before they are used")
    }

    pub fn release(&mut self, input: InputId) {
        self.unsort_if(|runs| runs.has(input));
        if let Some(held) = self.held.get_mut(input.index()) {
            *held = None;
        }
    }

    pub fn hold(&mut self, input: InputId, block: Block, layout: &Layout, ty: Ty) {
        self.held.resize_with(self.held.len().max(input.index() + 1), || None);
        self.held[input.index()] = Some(Input { block, layout: layout.clone(), ty });
    }

    /// How `input` lies, if it is held.
    pub fn layout(&self, input: InputId) -> Option<&Layout> {
        Some(&self.held.get(input.index())?.as_ref()?.layout)
    }

    pub fn shrink_to_fit(&mut self) {
        self.held.shrink_to_fit();
    }

    pub fn write(&mut self, input: InputId, order: &[DimId], sizes: &Sizes, source: Source) {
        self.unsort_if(|runs| runs.has(input));
        let precision: Precision = self.precision;
        let input: &mut Input = self.get_mut(input);
        match (precision, input.ty) {
            (Precision::F32, Ty::Index) => {
                input.fill(order, sizes, |at| f32::of_index(source(at) as usize))
            }
            (Precision::F64, Ty::Index) => {
                input.fill(order, sizes, |at| f64::of_index(source(at) as usize))
            }
            (Precision::F32, _) => input.fill(order, sizes, |at| source(at) as f32),
            (Precision::F64, _) => input.fill(order, sizes, source),
        }
    }

    /// Visits the elements as they were written, however they lie.
    pub fn read(&self, input: InputId, order: &[DimId], sizes: &Sizes, visit: &mut dyn FnMut(f64)) {
        let Input { block, layout, ty } = self.get(input.index());
        let element = |at: usize| block.get(self.precision, *ty, at);
        let stride = |dim: DimId| layout.stride(dim);
        let sorted = self.sorted.as_ref().filter(|own| own.has_moved && own.runs.has(input));
        let Some(Sorted { runs, sizes: sorted_sizes, .. }) = sorted else {
            return for_each_offset(order, sizes, &stride, 0, &mut |at| visit(element(at)));
        };
        let ranks: &Block = &self.get(runs.grouping.index.index()).block;
        let mut ends = runs.ends();
        let ends: &[u32] = &ends.numbers()[..runs.groups];
        // The rows are innermost, so what the other strides leave of an offset is its row.
        let others = &layout.axes[..layout.axes.len() - 1];
        for_each_offset(order, sizes, &stride, 0, &mut |at| {
            let row: usize = others.iter().fold(at, |rest, &(_, stride)| rest % stride);
            if row >= sorted_sizes[runs.grouping.rows] {
                return visit(element(at));
            }
            let rank: usize = ranks.get(self.precision, Ty::Index, row) as usize;
            match input == runs.grouping.index {
                true => visit(sorting::group_at(ends, rank) as f64),
                false => visit(element(at - row + rank)),
            }
        });
    }

    /// The runs for `plan`: those of a plan that is loaded or was, if they serve it.
    pub fn runs_for(&mut self, plan: &Plan) -> Result<Option<Arc<Runs>>, LoadError> {
        self.known.retain(|runs| runs.strong_count() > 0);
        if let Some(runs) =
            self.known.iter().filter_map(Weak::upgrade).find(|runs| runs.serves(plan))
        {
            return Ok(Some(runs));
        }
        // No plan's memory counts the runs that only the inputs still hold.
        self.unsort_if(|runs| Arc::strong_count(runs) == 1);
        let runs: Option<Arc<Runs>> = Runs::new(plan)?.map(Arc::new);
        self.known.extend(runs.as_ref().map(Arc::downgrade));
        Ok(runs)
    }

    /// Whether the rows are in the order of a plan that has `runs` and that `reads` some inputs.
    pub fn is_arranged(&self, runs: Option<&Arc<Runs>>, reads: &[InputId], sizes: &Sizes) -> bool {
        match (&self.sorted, runs) {
            (Some(own), Some(runs)) => {
                let rows: DimId = runs.grouping.rows;
                Arc::ptr_eq(&own.runs, runs) && own.sizes[rows] == sizes[rows]
            }
            (Some(own), None) => !reads.iter().any(|&input| own.runs.has(input)),
            (None, runs) => runs.is_none(),
        }
    }

    /// Puts them in that order.
    pub fn arrange(&mut self, runs: Option<&Arc<Runs>>, reads: &[InputId], sizes: &Sizes) {
        if self.is_arranged(runs, reads, sizes) {
            return;
        }
        self.unsort_if(|_| true);
        let Some(runs) = runs else { return };
        let has_moved: bool = match self.precision {
            Precision::F32 => self.sort::<f32>(runs, sizes),
            Precision::F64 => self.sort::<f64>(runs, sizes),
        };
        self.sorted = Some(Sorted { runs: runs.clone(), sizes: sizes.clone(), has_moved });
    }

    /// Puts the rows back as they were written, if they are sorted by runs that `applies` picks.
    pub fn unsort_if(&mut self, applies: impl FnOnce(&Arc<Runs>) -> bool) {
        let Some(sorted) = self.sorted.take_if(|sorted| applies(&sorted.runs)) else { return };
        match (sorted.has_moved, self.precision) {
            (false, _) => {}
            (true, Precision::F32) => self.unsort::<f32>(&sorted.runs, &sorted.sizes),
            (true, Precision::F64) => self.unsort::<f64>(&sorted.runs, &sorted.sizes),
        }
    }

    fn sort<T: Real>(&mut self, runs: &Runs, sizes: &Sizes) -> bool {
        let mut words = runs.ends();
        let (is_sorted, ends) = words.numbers::<u32>().split_last_mut().expect("there is a flag");
        let index: &mut [T] = self.get_mut(runs.grouping.index).block.numbers();
        if !sorting::rank(&mut index[..sizes[runs.grouping.rows]], &mut ends[..runs.groups]) {
            return false;
        }
        self.for_each_column::<T>(&runs.grouping, sizes, sorting::sort);
        *is_sorted = 1;
        true
    }

    fn unsort<T: Real>(&mut self, runs: &Runs, sizes: &Sizes) {
        let mut words = runs.ends();
        let (is_sorted, ends) = words.numbers::<u32>().split_last_mut().expect("there is a flag");
        *is_sorted = 0;
        self.for_each_column::<T>(&runs.grouping, sizes, sorting::unsort);
        let ranks: &mut [T] = self.get_mut(runs.grouping.index).block.numbers();
        sorting::unrank(&mut ranks[..sizes[runs.grouping.rows]], &ends[..runs.groups]);
    }

    /// Gives `permute` each stretch of the columns along the rows, with the ranks.
    fn for_each_column<T: Real>(
        &mut self,
        grouping: &Grouping,
        sizes: &Sizes,
        permute: fn(&mut [T], &mut [T]),
    ) {
        let len: usize = sizes[grouping.rows];
        for column in &grouping.columns {
            let both = self.held.get_disjoint_mut([grouping.index.index(), column.index()]);
            let Ok([Some(index), Some(Input { block, layout, .. })]) = both else {
                unreachable!("a plan's inputs are reserved")
            };
            let ranks: &mut [T] = &mut index.block.numbers()[..len];
            let others: Dims = layout.dims().filter(|&dim| dim != grouping.rows).collect();
            for_each_offset(&others, sizes, &|dim| layout.stride(dim), 0, &mut |start| {
                permute(&mut block.numbers()[start..start + len], ranks);
            });
        }
    }
}
