//! A program as a flat list with jumps, so that a thread can stop anywhere and go on later.

use sumout_ssa::{Argument, Expr, Kind, Memory, Program, Statement, Val};

use crate::arithmetic::Arithmetic;

#[derive(Clone, Copy)]
pub enum Step {
    Let(Val),
    Store(Memory, Val, Val),
    AtomicAdd(usize, Val, Val),
    /// Sets the first to the second.
    Copy(Val, Val),
    /// Jumps unless a condition holds.
    Unless(Val, usize),
    /// Jumps unless a counter is below an end.
    UnlessBelow(Val, Val, usize),
    /// Adds a step to a counter, and jumps.
    Repeat(Val, Val, usize),
    Barrier {
        is_shared: bool,
    },
}

pub struct Code<'a> {
    pub program: &'a Program,
    pub arithmetic: Arithmetic,
    pub steps: Vec<Step>,
    /// The bits of each value that is known before the launch, and 0 for the others.
    pub known: Vec<u64>,
}

impl<'a> Code<'a> {
    pub fn new(program: &'a Program, arguments: &dyn Fn(Argument) -> f64) -> Self {
        let arithmetic: Arithmetic = Arithmetic { is_f64: program.is_f64 };
        let known = |&(expr, kind): &(Expr, Kind)| match (expr, kind) {
            (Expr::Word(word), _) => word.into(),
            (Expr::Bool(flag), _) => flag.into(),
            (Expr::Float(bits), _) => arithmetic.bits(f64::from_bits(bits)),
            (Expr::Argument(argument), Kind::Float) => arithmetic.bits(arguments(argument)),
            (Expr::Argument(argument), _) => (arguments(argument) as u32).into(),
            _ => 0,
        };
        let known: Vec<u64> = program.values.iter().map(known).collect();
        let mut code: Self = Self { program, arithmetic, steps: Vec::new(), known };
        code.add(&program.body);
        code
    }

    fn add(&mut self, statements: &[Statement]) {
        for statement in statements {
            match *statement {
                Statement::Let(val) => match self.program.values[val.0].0 {
                    Expr::Word(_) | Expr::Bool(_) | Expr::Float(_) => {}
                    Expr::Argument(_) | Expr::Counter => {}
                    _ => self.steps.push(Step::Let(val)),
                },
                Statement::Store(memory, at, value) => {
                    self.steps.push(Step::Store(memory, at, value))
                }
                Statement::AtomicAdd(binding, at, value) => {
                    self.steps.push(Step::AtomicAdd(binding, at, value))
                }
                Statement::Barrier { is_shared } => self.steps.push(Step::Barrier { is_shared }),
                Statement::If(condition, ref body) => {
                    let test: usize = self.steps.len();
                    self.steps.push(Step::Unless(condition, 0));
                    self.add(body);
                    self.steps[test] = Step::Unless(condition, self.steps.len());
                }
                Statement::For { counter, start, end, step, ref body, .. } => {
                    self.steps.push(Step::Copy(counter, start));
                    let test: usize = self.steps.len();
                    self.steps.push(Step::UnlessBelow(counter, end, 0));
                    self.add(body);
                    self.steps.push(Step::Repeat(counter, step, test));
                    self.steps[test] = Step::UnlessBelow(counter, end, self.steps.len());
                }
                Statement::AddToTotal(..) => unreachable!("only a CPU has {statement:?}"),
            }
        }
    }
}
