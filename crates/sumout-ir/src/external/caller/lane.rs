//! One thread's share of a call: it fills a block, calls the function, and hands the results on.

use std::any::Any;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use smallvec::SmallVec;

use super::call::{Call, Operand, Strides};
use super::failure::Failure;
use super::work::Work;
use crate::DimId;
use crate::external::cells::walk;
use crate::external::{Block, Cause, Dense, Part, Rows};

/// A NaN that no arithmetic makes, but which adding to it keeps.
const UNSET: f64 = f64::from_bits(0x7ff8_0000_756e_7365);

pub(super) struct Lane {
    block: Block,
    /// The element of the batch that each row of the block is.
    elements: Vec<usize>,
    /// For each argument that is shared, the offset that the block has it from.
    held: Vec<Option<usize>>,
    /// For each node, its running sums, if it is a sum.
    sums: Vec<Vec<f64>>,
    failure: Option<Failure>,
}

fn row_len(dense: &Dense) -> usize {
    dense.shape.iter().product()
}

fn has_nan(numbers: &[f64]) -> bool {
    numbers.iter().fold(false, |found, number| found | number.is_nan())
}

fn words_of(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<&str>().copied();
    text.or(panic.downcast_ref::<String>().map(String::as_str)).unwrap_or("no message").into()
}

impl Block {
    /// What the function is given, in the order of the node's arguments.
    fn arguments(&mut self, count: usize) -> impl Iterator<Item = &mut Dense> {
        self.inputs.iter_mut().chain(&mut self.outputs).chain(&mut self.cotangents).take(count)
    }

    /// The first gradient that is wanted, and that the function has not written all of.
    fn unset_gradient(&self) -> Option<usize> {
        let is_unset = |number: &f64| number.abs().to_bits() == UNSET.to_bits();
        let mut all = self.gradients.iter().zip(&self.is_wanted);
        all.position(|(own, &is_wanted)| {
            is_wanted && has_nan(&own.numbers) && own.numbers.iter().any(is_unset)
        })
    }

    fn source_of(&self, part: &Part) -> &Dense {
        match *part {
            Part::Output(output) => &self.outputs[output],
            Part::Gradient(input, _) => &self.gradients[input],
        }
    }
}

/// What a node gets at one element of the batch.
#[derive(Clone, Copy)]
enum Row {
    /// This row of what the function has made.
    Made(usize),
    /// This number throughout, without a call.
    Filled(f64),
}

impl Lane {
    pub fn new(call: &Call, is_wanted: &[bool]) -> Self {
        let room = |rank: usize, row_len: usize, is_shared: bool| Dense {
            numbers: Vec::with_capacity(call.block_len(row_len, is_shared)),
            shape: vec![0; rank],
            is_shared,
        };
        let of_operand = |own: &Operand| room(own.dims.len(), own.row_len, own.is_shared);
        let (args, nodes) = call.operands.split_at(call.arg_count);
        let (inputs, rest) = args.split_at(call.external.inputs.len());
        let mut block =
            Block { inputs: inputs.iter().map(of_operand).collect(), ..Block::default() };
        if call.is_backward() {
            let (outputs, cotangents) = rest.split_at(rest.len() / 2);
            block.outputs = outputs.iter().map(of_operand).collect();
            block.cotangents = cotangents.iter().map(of_operand).collect();
            block.gradients = inputs.iter().map(of_operand).collect();
            block.is_wanted = call.inputs_differentiated_by([call].into_iter());
        } else {
            let ports = call.external.outputs.iter().zip(&call.output_lens);
            block.outputs =
                ports.map(|(port, &len)| room(port.dims.len(), len, port.is_shared)).collect();
            block.is_wanted = is_wanted.to_vec();
        }
        Self {
            block,
            elements: Vec::with_capacity(call.rows),
            held: vec![None; args.len()],
            sums: nodes.iter().map(|own| vec![0.0; own.sums_len()]).collect(),
            failure: None,
        }
    }

    pub fn run(
        &mut self,
        work: &Work,
        in_view: &dyn Fn(DimId) -> Range<usize>,
        blocks: Range<usize>,
    ) {
        self.start(work.call, in_view);
        for number in blocks {
            self.fill(work, work.elements(number));
            if !self.elements.is_empty() {
                self.call(work);
                self.hand_on(work);
            }
        }
    }

    fn start(&mut self, call: &Call, in_view: &dyn Fn(DimId) -> Range<usize>) {
        let Block { inputs, outputs, cotangents, gradients, .. } = &mut self.block;
        let external = &call.external;
        let of_inputs = inputs.iter_mut().zip(&external.inputs);
        let of_gradients = gradients.iter_mut().zip(&external.inputs);
        let of_outputs = outputs.iter_mut().zip(&external.outputs);
        let of_cotangents = cotangents.iter_mut().zip(&external.outputs);
        for (dense, port) in of_inputs.chain(of_gradients).chain(of_outputs).chain(of_cotangents) {
            for (size, &dim) in dense.shape.iter_mut().zip(&port.dims) {
                *size = in_view(dim).len();
            }
        }
        self.held.fill(None);
        self.sums.iter_mut().for_each(|sums| sums.fill(0.0));
        self.failure = None;
    }

    /// Makes a block of those `elements` that need a call, and settles the others.
    fn fill(&mut self, work: &Work, elements: Range<usize>) {
        let arg_count: usize = work.call.arg_count;
        let mut is_undefined: bool =
            work.is_stopped || self.failure.as_ref().is_some_and(Failure::stops_calls);
        self.elements.clear();
        for (operand, dense) in self.block.arguments(arg_count).enumerate() {
            let offset: usize = work.offset(operand, elements.start);
            if !dense.is_shared {
                dense.numbers.clear();
            } else if self.held[operand] != Some(offset) {
                dense.numbers.clear();
                work.read(operand, offset, dense);
                let is_whole: bool = !has_nan(&dense.numbers);
                self.held[operand] = is_whole.then_some(offset);
                is_undefined |= !is_whole;
            }
        }
        for element in elements {
            let Some(number) = self.add_row(work, element, is_undefined) else {
                self.elements.push(element);
                continue;
            };
            let rows: usize = self.elements.len();
            for dense in self.block.arguments(arg_count).filter(|dense| !dense.is_shared) {
                dense.numbers.truncate(rows * row_len(dense));
            }
            for node in 0..self.sums.len() {
                self.deliver(work, node, element, Row::Filled(number));
            }
        }
        self.block.rows = self.elements.len();
    }

    /// Adds `element` to the block. If it needs no call, returns the number that its results are: NaN
    /// if an input has NaN, and 0 for a gradient that the loss does not depend on.
    fn add_row(&mut self, work: &Work, element: usize, mut is_undefined: bool) -> Option<f64> {
        let call: &Call = work.call;
        let first_cotangent: usize = call.arg_count - self.block.cotangents.len();
        let mut is_idle: bool = call.is_backward();
        for (operand, dense) in self.block.arguments(call.arg_count).enumerate() {
            if dense.is_shared {
                continue;
            }
            let start: usize = dense.numbers.len();
            work.read(operand, work.offset(operand, element), dense);
            let row: &[f64] = &dense.numbers[start..];
            is_undefined |= operand < call.external.inputs.len() && has_nan(row);
            is_idle &= operand < first_cotangent || row.iter().all(|&number| number == 0.0);
        }
        // A block keeps its idle rows, so that it is the same forward and backward.
        if is_idle && (is_undefined || call.external.rows == Rows::Single) {
            return Some(0.0);
        }
        is_undefined.then_some(f64::NAN)
    }

    fn call(&mut self, work: &Work) {
        let is_backward: bool = work.call.is_backward();
        let block: &mut Block = &mut self.block;
        let made = if is_backward { &mut block.gradients } else { &mut block.outputs };
        for (at, dense) in made.iter_mut().enumerate() {
            // What the function leaves unset must not pass for a result.
            if !is_backward || block.is_wanted[at] {
                dense.numbers.clear();
            }
            let rows: usize = if dense.is_shared { 1 } else { block.rows };
            dense.numbers.resize(rows * row_len(dense), UNSET);
        }
        let function = &work.call.external.callee.0;
        let outcome = catch_unwind(AssertUnwindSafe(|| match is_backward {
            true => function.backward(block),
            false => function.forward(block),
        }));
        let cause: Cause = match outcome {
            Ok(Ok(())) => match block.unset_gradient() {
                Some(input) => Cause::Unset(input),
                None => return,
            },
            Ok(Err(cause)) => cause,
            Err(panic) => Cause::Panic(words_of(&*panic)),
        };
        if !matches!(cause, Cause::Unset(_)) {
            let made = if is_backward { &mut block.gradients } else { &mut block.outputs };
            made.iter_mut().for_each(|dense| dense.numbers.fill(f64::NAN));
        }
        let known = work.positions(self.elements[0]).filter(|&(axis, _)| axis < work.outer_dims());
        let place =
            |(axis, at): (usize, usize)| (work.call.batch[axis], work.batch[axis].start + at);
        let mut row: Vec<(DimId, usize)> = known.map(place).collect();
        row.reverse();
        let origin = work.call.origin.clone();
        Failure::keep_first(&mut self.failure, Some(Failure { origin, row, is_backward, cause }));
    }

    /// Gives each node the rows that the function has made.
    fn hand_on(&mut self, work: &Work) {
        for node in 0..self.sums.len() {
            let is_shared: bool = work.call.operands[work.call.arg_count + node].is_shared;
            for row in 0..if is_shared { 1 } else { self.elements.len() } {
                let element: usize = self.elements[row];
                self.deliver(work, node, element, Row::Made(row));
            }
        }
    }

    /// Writes a row of `node` at `element`, or adds it to the node's sums.
    fn deliver(&mut self, work: &Work, node: usize, element: usize, row: Row) {
        let operand: usize = work.call.arg_count + node;
        let Operand { part, sums: room, .. } = &work.call.operands[operand];
        let dense: &Dense = self.block.source_of(part.as_ref().expect("it is a node"));
        let len: usize = row_len(dense);
        let number = |at: usize| match row {
            Row::Made(row) => dense.numbers[row * len + at],
            Row::Filled(number) => number,
        };
        if let Some(room) = room {
            let sums: &mut [f64] = &mut self.sums[node][work.row_of_sums(room, element) * len..];
            return sums[..len].iter_mut().enumerate().for_each(|(at, sum)| *sum += number(at));
        }
        let mut numbers = (0..).map(number);
        let next = || numbers.next().expect("they do not end");
        let offset: usize = work.offset(operand, element);
        (work.cells)(operand).write(&dense.shape, &work.strides[operand].own, offset, next);
    }

    /// Takes in the sums and the failure of a later lane.
    pub fn absorb(&mut self, later: &mut Self) {
        for (ours, theirs) in self.sums.iter_mut().zip(&later.sums) {
            ours.iter_mut().zip(theirs).for_each(|(sum, part)| *sum += part);
        }
        Failure::keep_first(&mut self.failure, later.failure.take());
    }

    /// Writes the sums, once it has absorbed all other lanes.
    pub fn finish(&mut self, work: &Work) -> Option<Failure> {
        for (node, sums) in self.sums.iter().enumerate() {
            let operand: usize = work.call.arg_count + node;
            let Operand { part: Some(part), sums: Some(_), .. } = &work.call.operands[operand]
            else {
                continue;
            };
            let strides: &Strides = &work.strides[operand];
            let mut shape: SmallVec<[usize; 8]> = SmallVec::new();
            for (dim, range) in work.call.batch.iter().zip(work.batch) {
                shape.push(if part.summed_dims().contains(dim) { 1 } else { range.len() });
            }
            let own: &[usize] = &self.block.source_of(part).shape;
            let mut numbers = sums.iter().copied();
            walk(&shape, &strides.batch, 0, &mut |offset| {
                let next = || numbers.next().expect("there is a sum for each element");
                (work.cells)(operand).write(own, &strides.own, offset, next);
            });
        }
        self.failure.take()
    }
}
