//! A call of an external function, which runs on the host: its arguments are read from the device,
//! and its results written back.

use std::ops::Range;

use rustc_hash::FxHashMap;
use sumout_ir::external::{Caller, Cells, Failure, HeldCells, in_turn};
use sumout_ir::{DimId, InputId, Precision, Role};
use sumout_plan::{Place, Plan, Region, View};

use crate::device::Device;
use crate::driver::Driver;
use crate::emit::{Addresses, Span};
use crate::schedule::LONGEST_UPLOAD;

pub struct RoundTrip {
    caller: Caller,
    /// The arguments and then the results, each with where it lies, if that is on the device.
    operands: Vec<(View, Option<Span>)>,
    arg_count: usize,
    precision: Precision,
}

/// Where the host's loops stand.
pub struct Standing<'a> {
    pub in_view: &'a [(usize, usize)],
    pub iterations: &'a [usize],
    pub settings: &'a FxHashMap<InputId, f64>,
}

impl Standing<'_> {
    fn range(&self, dim: DimId) -> Range<usize> {
        let (start, len) = self.in_view[dim.index()];
        start..start + len
    }

    /// The part of `whole` from the first element that `view` shows now to the last.
    fn shown(&self, view: &View, whole: Span) -> Span {
        let moves = view.windows.iter().map(|window| {
            self.iterations[window.loop_id] * window.advance * view.layout.stride(window.dim)
        });
        let first: usize = view.start + moves.sum::<usize>();
        let reach =
            |&(dim, stride): &(DimId, usize)| self.range(dim).len().saturating_sub(1) * stride;
        let last: usize = view.layout.axes.iter().map(reach).sum();
        Span { start: whole.start + first, len: (last + 1).min(whole.len - first), ..whole }
    }
}

impl RoundTrip {
    pub fn new(plan: &Plan, region: &Region, addresses: &Addresses) -> Self {
        let caller = plan.caller(region, &|view, dim| view.layout.stride(dim));
        let located = |view: &View| match view.place {
            Place::Input(input) if plan.graph.input(input).role == Role::Setting => {
                (view.clone(), None)
            }
            _ => (view.clone(), addresses.span(view)),
        };
        Self {
            caller: caller.expect("the region is a call"),
            operands: region.call_operands().map(located).collect(),
            arg_count: region.instructions[0].args.len(),
            precision: plan.target.precision,
        }
    }

    pub fn run<D: Driver>(
        &mut self,
        device: &Device<D>,
        standing: &Standing,
        failure: &mut Option<Failure>,
    ) {
        let mut held: Vec<HeldCells> = Vec::new();
        let mut constants: Vec<Option<f64>> = Vec::new();
        for (operand, (view, span)) in self.operands.iter().enumerate() {
            constants.push(match view.place {
                Place::Const(value) => Some(value),
                Place::Input(input) => standing.settings.get(&input).copied(),
                Place::Buffer(_) | Place::Tile(_) => None,
            });
            held.push(match span.map(|whole| standing.shown(view, whole)) {
                None => HeldCells::default(),
                // Between its own rows, a result that loops move has those of other turns.
                Some(span) if operand < self.arg_count || !view.windows.is_empty() => {
                    self.decode(&device.download(span))
                }
                Some(span) => HeldCells::new(vec![0.0; span.len]),
            });
        }
        let cells =
            |operand: usize| constants[operand].map_or(held[operand].cells(), Cells::Constant);
        let range = |dim: DimId| standing.range(dim);
        self.caller.run(&range, &cells, &mut in_turn, failure);
        for ((view, span), result) in self.operands.iter().zip(held).skip(self.arg_count) {
            let span: Span = standing.shown(view, span.expect("a result has a buffer"));
            device.upload(span, &self.encode(result), span.len.min(LONGEST_UPLOAD));
        }
    }

    fn decode(&self, bytes: &[u8]) -> HeldCells {
        match self.precision {
            Precision::F32 => HeldCells::new(
                bytes.as_chunks().0.iter().map(|&own| f32::from_le_bytes(own).into()),
            ),
            Precision::F64 => {
                HeldCells::new(bytes.as_chunks().0.iter().map(|&own| f64::from_le_bytes(own)))
            }
        }
    }

    fn encode(&self, cells: HeldCells) -> Vec<u8> {
        let numbers = cells.into_numbers().into_iter();
        match self.precision {
            Precision::F32 => numbers.flat_map(|number| (number as f32).to_le_bytes()).collect(),
            Precision::F64 => numbers.flat_map(f64::to_le_bytes).collect(),
        }
    }
}
