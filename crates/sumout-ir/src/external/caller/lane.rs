//! One thread's share of a call: it fills a block, calls the function, and hands the results on.

use std::any::Any;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::call::{Call, Operand};
use super::failure::Failure;
use super::sums::Sums;
use super::work::{Position, Work};
use crate::DimId;
use crate::external::{Block, Cause, Dense, Function, Part, Rows};

pub(super) struct Lane {
    block: Block,
    /// Each row that the function is not given, with the number that its results are.
    skipped: Vec<(usize, f64)>,
    /// For each argument that is shared and has no NaN, the offset that the block has it from.
    held: Vec<Option<usize>>,
    /// For each node, its running sums, if it is a sum.
    sums: Vec<Option<Sums>>,
    failure: Option<Failure>,
}

/// It has no early exit, so that it runs in vectors.
fn has_nan(numbers: &[f64]) -> bool {
    numbers.iter().fold(false, |found, number| found | number.is_nan())
}

fn words_of(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<&str>().copied();
    text.or(panic.downcast_ref::<String>().map(String::as_str)).unwrap_or("no message").into()
}

impl Block {
    fn for_call(call: &Call, is_wanted: &[bool]) -> Self {
        let room = |rank: usize, row_len: usize, is_shared: bool| Dense {
            numbers: Vec::with_capacity(call.block_len(row_len, is_shared)),
            shape: vec![0; rank],
            is_shared,
        };
        let of_operand = |own: &Operand| room(own.dims.len(), own.row_len, own.is_shared);
        let (inputs, rest) = call.operands[..call.arg_count].split_at(call.external.inputs.len());
        let mut block = Self { inputs: inputs.iter().map(of_operand).collect(), ..Self::default() };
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
        block
    }

    /// What the function is given, in the order of the node's arguments.
    fn arguments(&mut self, count: usize) -> impl Iterator<Item = &mut Dense> {
        self.inputs.iter_mut().chain(&mut self.outputs).chain(&mut self.cotangents).take(count)
    }

    /// What the function writes.
    fn made(&mut self) -> &mut [Dense] {
        if self.cotangents.is_empty() { &mut self.outputs } else { &mut self.gradients }
    }

    fn source_of(&mut self, node: &Operand) -> &mut Dense {
        match *node.part.as_ref().expect("it is a node") {
            Part::Output(output) => &mut self.outputs[output],
            Part::Gradient(input, _) => &mut self.gradients[input],
        }
    }
}

impl Lane {
    pub fn new(call: &Call, is_wanted: &[bool]) -> Self {
        let nodes = call.operands.iter().enumerate().skip(call.arg_count);
        Self {
            block: Block::for_call(call, is_wanted),
            skipped: Vec::with_capacity(call.rows),
            held: vec![None; call.arg_count],
            sums: nodes.map(|(operand, own)| Sums::new(operand, own)).collect(),
            failure: None,
        }
    }

    pub fn run(
        &mut self,
        work: &Work,
        in_view: &dyn Fn(DimId) -> Range<usize>,
        blocks: Range<usize>,
    ) {
        self.start(work, in_view);
        for elements in blocks.map(|number| work.elements(number)) {
            self.fill(work, &elements);
            if self.block.rows > 0 {
                self.call(work, elements.start);
            }
            self.restore_skipped(work, elements.len());
            self.hand_on(work, elements);
        }
    }

    fn start(&mut self, work: &Work, in_view: &dyn Fn(DimId) -> Range<usize>) {
        let Block { inputs, outputs, cotangents, gradients, .. } = &mut self.block;
        let external = &work.call.external;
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
        self.sums.iter_mut().flatten().for_each(|sums| sums.start(work));
        self.failure = None;
    }

    /// Makes a block of those `elements` that need a call.
    fn fill(&mut self, work: &Work, elements: &Range<usize>) {
        let call: &Call = work.call;
        let is_stopped: bool =
            work.is_stopped || self.failure.as_ref().is_some_and(Failure::stops_calls);
        let key: Option<u64> = (call.external.rows != Rows::Single).then(|| work.key(elements));
        let function: &dyn Function = &*call.external.callee.0;
        let is_kept: bool =
            call.is_backward() && !is_stopped && key.is_some_and(|key| function.has_kept(key));
        let first_read: usize =
            if is_kept { call.arg_count - self.block.cotangents.len() } else { 0 };
        let is_whole: bool = self.read(work, elements, first_read);

        self.skipped.clear();
        if !is_kept {
            self.find_skipped(call, elements.len(), is_stopped || !is_whole);
        }
        self.block.rows = elements.len() - self.skipped.len();
        self.block.key = key.filter(|_| self.skipped.is_empty());
        if !self.skipped.is_empty() {
            for dense in self.block.arguments(call.arg_count).filter(|dense| !dense.is_shared) {
                close_gaps(dense, elements.len(), &self.skipped);
            }
        }
    }

    /// Reads the arguments from the `first` on. Returns whether no shared one has a NaN.
    fn read(&mut self, work: &Work, elements: &Range<usize>, first: usize) -> bool {
        let mut is_whole: bool = true;
        for (position, rows) in work.runs(elements.clone()) {
            for (operand, dense) in
                self.block.arguments(work.call.arg_count).enumerate().skip(first)
            {
                let offset: usize = work.offset(operand, &position);
                if dense.is_shared && (rows.start > 0 || self.held[operand] == Some(offset)) {
                    continue;
                }
                dense.resize(elements.len());
                let axes =
                    work.axes(operand, if dense.is_shared { 1 } else { rows.len() }, &dense.shape);
                let span: Range<usize> = dense.span(rows.clone());
                (work.cells)(operand).read(&axes, offset, &mut dense.numbers[span]);
                if dense.is_shared {
                    self.held[operand] = (!has_nan(&dense.numbers)).then_some(offset);
                    is_whole &= self.held[operand].is_some();
                }
            }
        }
        is_whole
    }

    /// A row with a NaN in an input has NaN results, and a gradient that the loss does not depend
    /// on is 0. `are_all_undefined` says that every row is of the first kind.
    fn find_skipped(&mut self, call: &Call, rows: usize, are_all_undefined: bool) {
        let Block { inputs, cotangents, .. } = &self.block;
        let by_row = || inputs.iter().filter(|dense| !dense.is_shared);
        // A block of several keeps its idle rows, so that it is the same forward and backward.
        let skips_idle: bool = call.is_backward() && call.external.rows == Rows::Single;
        if !(are_all_undefined || skips_idle || by_row().any(|dense| has_nan(&dense.numbers))) {
            return;
        }
        for row in 0..rows {
            let is_spoilt = |dense: &Dense| has_nan(&dense.numbers[dense.span(row..row + 1)]);
            let is_zero =
                |dense: &Dense| dense.numbers[dense.span(row..row + 1)].iter().all(|&x| x == 0.0);
            let is_undefined: bool = are_all_undefined || by_row().any(is_spoilt);
            let is_idle: bool = call.is_backward() && cotangents.iter().all(is_zero);
            if is_undefined || (is_idle && skips_idle) {
                self.skipped.push((row, if is_idle { 0.0 } else { f64::NAN }));
            }
        }
    }

    /// Runs the function on the block, which starts at `element`.
    fn call(&mut self, work: &Work, element: usize) {
        let is_backward: bool = work.call.is_backward();
        let block: &mut Block = &mut self.block;
        let rows: usize = block.rows;
        block.made().iter_mut().for_each(|dense| dense.resize(rows));
        let function: &dyn Function = &*work.call.external.callee.0;
        let outcome = catch_unwind(AssertUnwindSafe(|| match is_backward {
            true => function.backward(block),
            false => function.forward(block),
        }));
        let cause: Cause = match outcome {
            Ok(Ok(())) => return,
            Ok(Err(cause)) => cause,
            Err(panic) => Cause::Panic(words_of(&*panic)),
        };
        let origin = work.call.origin.clone();
        let failure = Failure { origin, row: work.known_row(element), is_backward, cause };
        if failure.stops_calls() {
            block.made().iter_mut().for_each(|dense| dense.numbers.fill(f64::NAN));
        }
        Failure::keep_first(&mut self.failure, Some(failure));
    }

    /// Gives each node's numbers all the `rows` again, with those that were skipped.
    fn restore_skipped(&mut self, work: &Work, rows: usize) {
        if self.skipped.is_empty() {
            return;
        }
        let was_called: bool = self.block.rows > 0;
        let is_backward: bool = work.call.is_backward();
        let is_undefined: bool = self.skipped.iter().any(|(_, number)| number.is_nan());
        for dense in self.block.made() {
            dense.resize(rows);
            if !dense.is_shared {
                open_gaps(dense, rows, &self.skipped);
            } else if !was_called || (is_backward && is_undefined) {
                dense.numbers.fill(if is_undefined { f64::NAN } else { 0.0 });
            }
        }
    }

    /// Writes each node at `elements`, or adds to its sums.
    fn hand_on(&mut self, work: &Work, elements: Range<usize>) {
        let first: usize = work.call.arg_count;
        for (position, rows) in work.runs(elements) {
            for (operand, sums) in (first..).zip(&mut self.sums) {
                let dense: &Dense = self.block.source_of(&work.call.operands[operand]);
                if !dense.is_shared || rows.start == 0 {
                    deliver(work, operand, sums, dense, (&position, rows.clone()));
                }
            }
        }
    }

    /// Takes in the sums and the failure of a later lane.
    pub fn absorb(&mut self, later: &mut Self) {
        for (ours, theirs) in self.sums.iter_mut().flatten().zip(later.sums.iter().flatten()) {
            ours.absorb(theirs);
        }
        Failure::keep_first(&mut self.failure, later.failure.take());
    }

    /// Writes the sums, once it has absorbed all other lanes.
    pub fn finish(&mut self, work: &Work) -> Option<Failure> {
        for (node, sums) in work.call.operands[work.call.arg_count..].iter().zip(&self.sums) {
            if let Some(sums @ Sums { is_needed: true, .. }) = sums {
                sums.write(work, &self.block.source_of(node).shape);
            }
        }
        self.failure.take()
    }
}

/// Gives the node that is this `operand` one `run` of `dense`.
fn deliver(
    work: &Work,
    operand: usize,
    sums: &mut Option<Sums>,
    dense: &Dense,
    run: (&Position, Range<usize>),
) {
    let (position, rows) = run;
    let len: usize = if dense.is_shared { 1 } else { rows.len() };
    let numbers: &[f64] = &dense.numbers[dense.span(rows)];
    match sums {
        Some(sums) if sums.is_needed => sums.add(work, position, dense.row_len(), numbers),
        _ => {
            let axes = work.axes(operand, len, &dense.shape);
            (work.cells)(operand).write(&axes, work.offset(operand, position), numbers);
        }
    }
}

/// Takes the `skipped` ones out of so many `rows`.
fn close_gaps(dense: &mut Dense, rows: usize, skipped: &[(usize, f64)]) {
    let mut skipped = skipped.iter().map(|&(row, _)| row).peekable();
    let mut kept: usize = 0;
    for row in (0..rows).filter(|row| skipped.next_if_eq(row).is_none()) {
        let from: Range<usize> = dense.span(row..row + 1);
        dense.numbers.copy_within(from.clone(), kept * from.len());
        kept += 1;
    }
    dense.resize(kept);
}

/// The reverse, in a `dense` that has room for all the `rows`.
fn open_gaps(dense: &mut Dense, rows: usize, skipped: &[(usize, f64)]) {
    let mut kept: usize = rows - skipped.len();
    let mut skipped = skipped.iter().rev().peekable();
    for row in (0..rows).rev() {
        let to: Range<usize> = dense.span(row..row + 1);
        if let Some(&(_, number)) = skipped.next_if(|own| own.0 == row) {
            dense.numbers[to].fill(number);
        } else {
            kept -= 1;
            let from: Range<usize> = dense.span(kept..kept + 1);
            dense.numbers.copy_within(from, to.start);
        }
    }
}
