//! Draws the rows of a minibatch on the device, as [`Shuffle::row`] does on the host, so that a
//! step sends nothing.

use sumout_plan::{Shuffle, Target};
use sumout_ssa::{Access, Argument, BinOp, Builder, Kind, Memory, Program, Statement, Val};

use crate::device::Device;
use crate::driver::Driver;
use crate::emit::{Span, builder_for};

const WIDTH: usize = 64;
/// A walk has this many bouts of this many tries. Each lands inside with a chance of a quarter or
/// more, so all fail once in 10³² walks.
const TRIES: usize = 16;

/// The kernel's arguments. The keys are its streams 0 and 1.
const INDICES: Argument = Argument::Word(0);
const FIRSTS: Argument = Argument::Word(1);
const LEN: Argument = Argument::Word(2);
const SIZE: Argument = Argument::Word(3);
const START: Argument = Argument::Word(4);
const HALF_BITS: Argument = Argument::Word(5);

/// Whether the kernel can draw it: it counts in 32 bits, and knows two shuffles.
pub fn can_draw(shuffle: &Shuffle, [indices, firsts]: [Span; 2]) -> bool {
    shuffle.size <= shuffle.len && shuffle.len <= 1 << 31 && indices.allocation == firsts.allocation
}

pub fn launch<D: Driver>(
    device: &Device<D>,
    kernel: &D::Kernel,
    shuffle: &Shuffle,
    [indices, firsts]: [Span; 2],
) {
    let arguments = |argument: Argument| match argument {
        Argument::Key(later, half) => shuffle.key(later as usize).words()[half].into(),
        INDICES => indices.start as f64,
        FIRSTS => firsts.start as f64,
        LEN => shuffle.len as f64,
        SIZE => shuffle.size as f64,
        START => shuffle.start as f64,
        HALF_BITS => shuffle.half_bits().into(),
        _ => unreachable!("the kernel has no {argument:?}"),
    };
    let groups: usize = shuffle.size.div_ceil(WIDTH).max(1);
    device.launch(kernel, &[indices.allocation], groups, 0, &arguments);
}

fn when(b: &mut Builder, condition: Val, body: impl FnOnce(&mut Builder)) {
    b.open_branch();
    body(b);
    b.close_branch(condition);
}

fn for_tries(b: &mut Builder, body: impl FnOnce(&mut Builder)) {
    let [start, end, step] = [0, TRIES, 1].map(|word| b.word(word));
    let counter: Val = b.open_loop(TRIES);
    body(b);
    let body: Vec<Statement> = b.close();
    b.push(Statement::For { counter, start, end, step, carried: Vec::new(), body });
}

/// The Feistel network, or its inverse.
fn network(b: &mut Builder, key: [Val; 2], at: Val, is_inverse: bool) -> Val {
    let half: Val = b.argument(HALF_BITS);
    let one: Val = b.word(1);
    let count: Val = b.bin_op(BinOp::ShiftLeft, one, half);
    let mask: Val = b.bin_op(BinOp::Sub, count, one);
    let mut halves: [Val; 2] =
        [b.bin_op(BinOp::ShiftRight, at, half), b.bin_op(BinOp::BitAnd, at, mask)];
    let mut rounds: Vec<u32> = (0..Shuffle::ROUNDS as u32).collect();
    if is_inverse {
        rounds.reverse();
        halves.reverse();
    }
    for round in rounds {
        let [bits, _] = b.threefry(key, halves[1], round);
        let bits: Val = b.bin_op(BinOp::BitAnd, bits, mask);
        halves = [halves[1], b.bin_op(BinOp::BitXor, halves[0], bits)];
    }
    if is_inverse {
        halves.reverse();
    }
    let high: Val = b.bin_op(BinOp::ShiftLeft, halves[0], half);
    b.bin_op(BinOp::BitOr, high, halves[1])
}

/// Applies the network to `from` until that lands inside.
fn walk(b: &mut Builder, key: [Val; 2], from: Val, is_inverse: bool) -> Val {
    // The position, and whether it is still to move.
    let held: Memory = b.private(Kind::Word, 2);
    let [zero, one] = [0, 1].map(|word| b.word(word));
    b.store(held, zero, from);
    b.store(held, one, one);
    let len: Val = b.argument(LEN);
    let while_outside = |b: &mut Builder, body: &dyn Fn(&mut Builder)| {
        for_tries(b, |b| {
            let moves: Val = b.load(held, one, Kind::Word, false);
            let goes_on: Val = b.bin_op(BinOp::Equal, moves, one);
            when(b, goes_on, body);
        });
    };
    let hop = |b: &mut Builder| {
        let at: Val = b.load(held, zero, Kind::Word, false);
        let next: Val = network(b, key, at, is_inverse);
        let is_inside: Val = b.bin_op(BinOp::Less, next, len);
        let moves: Val = b.select(is_inside, zero, one);
        b.store(held, zero, next);
        b.store(held, one, moves);
    };
    while_outside(b, &|b| while_outside(b, &hop));
    b.load(held, zero, Kind::Word, false)
}

/// One thread for each place in the batch.
pub fn program(target: &Target) -> Program {
    let mut builder: Builder = builder_for(target);
    let b: &mut Builder = &mut builder;
    b.program.bindings = vec![Access::Plain];
    b.program.width = WIDTH;
    let [len, size, start] = [LEN, SIZE, START].map(|argument| b.argument(argument));
    let keys: [[Val; 2]; 2] =
        [0, 1].map(|later| [0, 1].map(|half| b.argument(Argument::Key(later, half))));
    let lane: Val = b.lane();
    let group: Val = b.group();
    let place: Val = b.step(lane, group, WIDTH);
    let write = |b: &mut Builder, input: Argument, value: Val| {
        let first: Val = b.argument(input);
        let cell: Val = b.bin_op(BinOp::Add, first, place);
        b.store(Memory::Binding(0), cell, value);
    };

    let exists: Val = b.bin_op(BinOp::Less, place, size);
    when(b, exists, |b| {
        let drawn: Val = b.bin_op(BinOp::Add, start, place);
        let is_later: Val = b.bin_op(BinOp::LessOrEqual, len, drawn);
        let key: [Val; 2] = [0, 1].map(|half| b.select(is_later, keys[1][half], keys[0][half]));
        let at: Val = b.bin_op(BinOp::Rem, drawn, len);
        let shuffled: Val = walk(b, key, at, false);
        let is_whole: Val = b.bin_op(BinOp::Equal, size, len);
        let row: Val = b.select(is_whole, place, shuffled);
        write(b, INDICES, row);
        write(b, FIRSTS, place);
        // A row of the later shuffle may have come at the end of the first one too.
        when(b, is_later, |b| {
            let earlier: Val = walk(b, keys[0], row, true);
            let is_in_batch: Val = b.bin_op(BinOp::LessOrEqual, start, earlier);
            let first: Val = b.bin_op(BinOp::Sub, earlier, start);
            when(b, is_in_batch, |b| write(b, FIRSTS, first));
        });
    });
    builder.finish()
}
