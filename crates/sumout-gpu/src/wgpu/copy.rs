//! The kernel that puts uploaded cells in their place.

use sumout_ir::Precision;
use sumout_ssa::{Access, Argument, BinOp, Builder, Kind, Math, Memory, Program, Statement};

const WIDTH: usize = 64;

/// Copies the first cells of binding 0 to the launch's range of binding 1.
pub fn program() -> Program {
    let mut b = Builder::new(Precision::F32, Math::Shader);
    b.program.bindings = vec![Access::Plain; 2];
    b.program.width = WIDTH;
    let start = b.argument(Argument::Range(0));
    let end = b.argument(Argument::Range(1));
    let lane = b.lane();
    let group = b.group();
    let from = b.step(lane, group, WIDTH);
    let to = b.bin_op(BinOp::Add, start, from);
    let is_inside = b.bin_op(BinOp::Less, to, end);
    b.open_branch();
    let cell = b.load(Memory::Binding(0), from, Kind::Cell, false);
    b.store(Memory::Binding(1), to, cell);
    let body = b.close();
    b.push(Statement::If(is_inside, body));
    b.finish()
}
