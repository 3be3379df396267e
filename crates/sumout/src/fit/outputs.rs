//! What a step has computed. With sharded rows, that is summed over the ranks before anything reads
//! it, in one all-reduce.
//!
//! ```text
//! [loss, breaches, each local parameter's squared norm, baselines, global gradients..]
//! ```

use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::FxBuildHasher;
use sumout_ir::{DimId, Graph, InputId, Sizes};
use sumout_model::Result;
use sumout_objective::{StepOutputs, StepSettings, Summed};
use sumout_plan::{BufferReport, BufferRole, host_buffer};
use sumout_runtime::{Loaded, Runtime};

use crate::checkpoint::State;

/// A total is held here, as it is sent, and as it is received.
const COPIES: usize = 3;

/// A step's outputs, summed over the ranks.
pub(super) struct Totals {
    /// The single numbers come first, in the order of their outputs.
    numbers: Vec<f64>,
    /// The outputs that are not single numbers hold a 0 among those.
    scalars: usize,
    /// The output and the input of each global gradient, and its place among the numbers.
    gradients: Vec<(usize, InputId, Range<usize>)>,
    parameters: usize,
    squared_norm: InputId,
}

/// What must be the same on all ranks for their steps to be. Other optimisers would show only in the
/// parameters, which are compared at each doubling of the steps.
fn fingerprint(runtime: &Runtime, state: &State) -> u32 {
    let globals: u32 = runtime.checksum_of_globals(state.steps.is_power_of_two());
    let rate: Option<u64> = state.rate_change.map(|change| change.rate.to_bits());
    FxBuildHasher.hash_one((globals, state.seed, state.steps, state.kl_weight.to_bits(), rate))
        as u32
}

impl Totals {
    /// Those of a step with so many `parameters`, if its rows are sharded.
    pub fn new(settings: &StepSettings, parameters: usize) -> Option<Self> {
        let Summed { gradients, squared_norm } = settings.summed.as_ref()?;
        let gradient = |&(at, input): &(usize, InputId)| (StepOutputs::gradient(at), input, 0..0);
        Some(Self {
            numbers: Vec::new(),
            scalars: settings.first_statistic_output(parameters),
            gradients: gradients.iter().map(gradient).collect(),
            parameters,
            squared_norm: *squared_norm,
        })
    }

    /// The memory that they take at these `sizes`.
    pub fn buffer(summed: &Summed, graph: &Graph, sizes: &Sizes) -> BufferReport {
        let count = |&(_, input): &(usize, InputId)| sizes.count(&graph.input(input).order);
        let numbers: usize = summed.gradients.iter().map(count).sum();
        let dims = vec![("copies".into(), COPIES), ("numbers".into(), numbers)];
        host_buffer("(sums over ranks)", BufferRole::Optimiser, dims, size_of::<f64>())
    }

    /// Sums what the program has just computed, and gives its update the totals. The loss is NaN
    /// unless it `is_valid` on every rank.
    pub fn exchange(&mut self, runtime: &mut Runtime, state: &State, is_valid: bool) -> Result<()> {
        let checksum: u32 = fingerprint(runtime, state);
        self.collect(&runtime.load()?);
        if !is_valid {
            self.numbers[StepOutputs::LOSS] = f64::NAN;
        }
        runtime.ranks().sum_if_alike("taking a step", checksum, &mut self.numbers);
        runtime.note_globals_alike();
        let mut program: Loaded = runtime.load()?;
        for (output, input, span) in &self.gradients {
            let gradient: &[f64] = &self.numbers[span.clone()];
            program.write(*input, &|at| gradient[at]);
            // Its squared norm is the output before it.
            self.numbers[output - 1] = gradient.iter().map(|slope| slope * slope).sum();
        }
        let total: f64 = (0..self.parameters).map(|at| self.numbers[StepOutputs::norm(at)]).sum();
        program.write(self.squared_norm, &|_| total);
        self.numbers[StepOutputs::TOTAL_NORM] = total;
        Ok(())
    }

    fn collect(&mut self, program: &Loaded) {
        let order = |input: InputId| &program.graph().input(input).order;
        let mut end: usize = self.scalars;
        for (_, input, span) in &mut self.gradients {
            *span = end..end + program.sizes().count(order(*input));
            end = span.end;
        }
        self.numbers.clear();
        self.numbers.reserve_exact(end);
        self.numbers.resize(end, 0.0);
        let norms = (0..self.parameters).map(StepOutputs::norm);
        let baselines: Range<usize> = StepOutputs::norm(self.parameters)..self.scalars;
        for output in
            [StepOutputs::LOSS, StepOutputs::BREACHES].into_iter().chain(norms).chain(baselines)
        {
            self.numbers[output] = program.scalar(output);
        }
        for (output, input, span) in &self.gradients {
            let own: &mut [f64] = &mut self.numbers[span.clone()];
            program.visit(*output, order(*input), |at, slope| own[at] = slope);
        }
    }
}

/// The outputs of the last step, as all ranks have them.
pub(super) struct Outputs<'a> {
    pub program: Loaded<'a>,
    totals: Option<&'a Totals>,
}

impl<'a> Outputs<'a> {
    pub fn new(runtime: &'a mut Runtime, totals: &'a Option<Totals>) -> Result<Self> {
        Ok(Self { program: runtime.load()?, totals: totals.as_ref() })
    }

    pub fn scalar(&self, output: usize) -> f64 {
        self.totals.map_or_else(|| self.program.scalar(output), |totals| totals.numbers[output])
    }

    /// Gives `take` the gradient of the parameter at `position`, with each element's place in `order`.
    pub fn visit_gradient(
        &self,
        position: usize,
        order: &[DimId],
        mut take: impl FnMut(usize, f64),
    ) {
        let output: usize = StepOutputs::gradient(position);
        let summed = self.totals.and_then(|totals| {
            let at: usize = totals.gradients.binary_search_by_key(&output, |own| own.0).ok()?;
            Some(&totals.numbers[totals.gradients[at].2.clone()])
        });
        match summed {
            Some(slopes) => slopes.iter().enumerate().for_each(|(at, &slope)| take(at, slope)),
            None => self.program.visit(output, order, take),
        }
    }
}
