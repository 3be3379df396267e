//! A call of an external function, which runs on the host: its arguments are read from the device,
//! and its results written back.

use std::ops::Range;

use rustc_hash::FxHashMap;
use sumout_ir::external::{Caller, Cells, Failure, HeldCells, in_turn};
use sumout_ir::{DimId, InputId, Precision, Role, Ty};
use sumout_plan::{Place, Plan, Region, View, cell_bytes};

use crate::device::Device;
use crate::driver::Driver;
use crate::emit::{Addresses, Span};
use crate::transfer::{decode, encode};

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
        let mut constants: Vec<Option<f64>> = Vec::new();
        // What each operand shows, and whether the host needs what that holds.
        let mut shown: Vec<(Option<Span>, bool)> = Vec::new();
        for (operand, (view, span)) in self.operands.iter().enumerate() {
            constants.push(match view.place {
                Place::Const(value) => Some(value),
                Place::Input(input) => standing.settings.get(&input).copied(),
                Place::Buffer(_) | Place::Tile(_) => None,
            });
            // Between its own rows, a result that loops move has those of other turns.
            let is_read: bool = operand < self.arg_count || !view.windows.is_empty();
            shown.push((span.map(|whole| standing.shown(view, whole)), is_read));
        }
        let held: Vec<HeldCells> = self.fetch(device, &shown);
        let cells =
            |operand: usize| constants[operand].map_or(held[operand].cells(), Cells::Constant);
        let range = |dim: DimId| standing.range(dim);
        self.caller.run(&range, &cells, &mut in_turn, failure);
        for ((view, span), result) in self.operands.iter().zip(held).skip(self.arg_count) {
            let span: Span = standing.shown(view, span.expect("a result has a buffer"));
            device.upload(span, &self.bytes_of(result));
        }
    }

    /// A copy of each span that is read, all in one wait, and room for each of the others.
    fn fetch<D: Driver>(
        &self,
        device: &Device<D>,
        shown: &[(Option<Span>, bool)],
    ) -> Vec<HeldCells> {
        let read: Vec<Span> = shown.iter().filter(|own| own.1).filter_map(|own| own.0).collect();
        let bytes: Vec<u8> = device.download(&read);
        let mut numbers = (0..).map(|at| decode(&bytes, at, Ty::Float, self.precision));
        let copy = |&(span, is_read): &(Option<Span>, bool)| {
            let len: usize = span.map_or(0, |span| span.len);
            match is_read {
                true => HeldCells::new(numbers.by_ref().take(len)),
                false => HeldCells::new(vec![0.0; len]),
            }
        };
        shown.iter().map(copy).collect()
    }

    fn bytes_of(&self, cells: HeldCells) -> Vec<u8> {
        let numbers: Vec<f64> = cells.into_numbers();
        let width: usize = cell_bytes(self.precision);
        let mut bytes: Vec<u8> = vec![0; numbers.len() * width];
        for (number, cell) in numbers.into_iter().zip(bytes.chunks_mut(width)) {
            encode(number, Ty::Float, self.precision, cell);
        }
        bytes
    }
}
