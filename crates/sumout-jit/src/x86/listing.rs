//! A program as numbered lines, without those that nothing needs, and the uses of each value.

use smallvec::{SmallVec, smallvec};
use sumout_ssa::{BinOp, Carried, Expr, Kind, Memory, Program, Statement, UnOp, Val};

/// The values that one line reads.
pub type Reads = SmallVec<[Val; 4]>;

/// `base + index + displacement`, in bytes.
#[derive(Clone, Copy)]
pub struct Location {
    pub base: Val,
    pub index: Option<Val>,
    pub displacement: i32,
}

#[derive(Clone, Copy)]
pub enum Line {
    Let(Val),
    Store(Memory, Val, Val),
    AddToTotal(Val, Val, Val),
    /// The two ends of one of [`Listing::loops`].
    Open(usize),
    Close(usize),
}

pub struct Loop {
    pub counter: Val,
    pub start: Val,
    pub end: Val,
    pub step: Val,
    pub carried: Vec<Carried>,
    /// The lines of its two ends.
    pub open: usize,
    pub close: usize,
    pub is_innermost: bool,
}

#[derive(Clone, Default)]
pub struct Life {
    /// The line that defines it.
    pub first: usize,
    /// The last line that needs it. For a use in a later loop, that is the end of the loop.
    pub last: usize,
    /// The lines that read it, in order.
    pub uses: SmallVec<[u32; 4]>,
    /// Whether it is a load that its one reader makes, as an operand in memory.
    pub is_folded: bool,
}

pub struct Listing<'a> {
    pub program: &'a Program,
    pub lines: Vec<Line>,
    pub loops: Vec<Loop>,
    /// For each value.
    pub lives: Vec<Life>,
}

impl<'a> Listing<'a> {
    pub fn new(program: &'a Program) -> Self {
        let lives: Vec<Life> = vec![Life::default(); program.values.len()];
        let mut listing = Self { program, lines: Vec::new(), loops: Vec::new(), lives };
        listing.flatten(&program.body);
        listing.remove_unused();
        listing.fold_loads();
        listing.find_lives();
        listing
    }

    pub fn expr(&self, val: Val) -> Expr {
        self.program.values[val.0].0
    }

    pub fn kind(&self, val: Val) -> Kind {
        self.program.values[val.0].1
    }

    /// The value whose register `val` shares, since it has the same bits.
    pub fn original(&self, val: Val) -> Val {
        match self.expr(val) {
            Expr::UnOp(UnOp::Bits, source) => self.original(source),
            _ => val,
        }
    }

    pub fn is_constant(&self, val: Val) -> bool {
        use Expr::{Bool, Cell, Float, Lane, Offset, Word};
        matches!(self.expr(val), Word(_) | Float(_) | Bool(_) | Cell(_) | Offset(_) | Lane)
    }

    /// `val`, if it is an offset that fits in an instruction.
    pub fn immediate(&self, val: Val) -> Option<i32> {
        let Expr::Offset(offset) = self.expr(val) else { return None };
        i32::try_from(offset).ok()
    }

    pub fn location(&self, base: Val, index: Val) -> Location {
        if let Some(displacement) = self.immediate(index) {
            return Location { base, index: None, displacement };
        }
        if let Expr::BinOp(BinOp::Add, moving, constant) = self.expr(index)
            && let Some(displacement) = self.immediate(constant)
        {
            return Location { base, index: Some(moving), displacement };
        }
        Location { base, index: Some(index), displacement: 0 }
    }

    /// What `line` reads, with the address of a folded load in place of that load.
    pub fn reads(&self, line: Line) -> Reads {
        let mut reads: Reads = Reads::new();
        for val in self.operands(line) {
            match self.lives[val.0].is_folded {
                true => reads.extend(self.operands(Line::Let(val))),
                false => reads.push(val),
            }
        }
        reads
    }

    fn operands(&self, line: Line) -> Reads {
        let addressed = |base: Val, index: Val, value: Option<Val>| {
            let location: Location = self.location(base, index);
            [location.base].into_iter().chain(location.index).chain(value).collect()
        };
        let operands: Reads = match line {
            Line::Let(val) => match self.expr(val) {
                Expr::UnOp(_, x) => smallvec![x],
                // The count of a shift is part of its instruction.
                Expr::BinOp(BinOp::ShiftLeft | BinOp::ShiftRight, x, _) => smallvec![x],
                Expr::BinOp(_, a, b) => smallvec![a, b],
                Expr::MulAdd(a, b, c) | Expr::Select(a, b, c) => smallvec![a, b, c],
                Expr::Load(memory, index) => addressed(base_of(memory), index, None),
                _ => Reads::new(),
            },
            Line::Store(memory, index, value) => addressed(base_of(memory), index, Some(value)),
            Line::AddToTotal(base, index, value) => addressed(base, index, Some(value)),
            Line::Open(at) => {
                let Loop { start, end, ref carried, .. } = self.loops[at];
                carried.iter().map(|own| own.start).chain([start, end]).collect()
            }
            Line::Close(at) => {
                let Loop { counter, end, ref carried, .. } = self.loops[at];
                carried.iter().map(|own| own.next).chain([counter, end]).collect()
            }
        };
        operands.into_iter().map(|val| self.original(val)).collect()
    }

    fn flatten(&mut self, statements: &[Statement]) {
        for statement in statements {
            match *statement {
                Statement::Let(val) => {
                    let has_no_code: bool = self.is_constant(val)
                        || self.original(val) != val
                        || matches!(self.expr(val), Expr::Counter | Expr::Parameter);
                    self.lines.extend((!has_no_code).then_some(Line::Let(val)));
                }
                Statement::Store(memory, index, value) => {
                    self.lines.push(Line::Store(memory, index, value));
                }
                Statement::AddToTotal(base, index, value) => {
                    self.lines.push(Line::AddToTotal(base, index, value));
                }
                Statement::For { counter, start, end, step, ref carried, ref body } => {
                    let at: usize = self.loops.len();
                    let is_innermost: bool =
                        !body.iter().any(|inner| matches!(inner, Statement::For { .. }));
                    assert!(is_innermost || carried.is_empty(), "only an innermost loop carries");
                    let carried: Vec<Carried> = carried.clone();
                    let header = Loop {
                        counter,
                        start,
                        end,
                        step,
                        carried,
                        open: 0,
                        close: 0,
                        is_innermost,
                    };
                    self.loops.push(header);
                    self.lines.push(Line::Open(at));
                    self.flatten(body);
                    self.lines.push(Line::Close(at));
                }
                Statement::AtomicAdd(..) | Statement::If(..) | Statement::Barrier { .. } => {
                    unreachable!("only programs for a GPU have {statement:?}")
                }
            }
        }
    }

    fn remove_unused(&mut self) {
        let mut is_used: Vec<bool> = vec![false; self.lives.len()];
        let mut kept: Vec<Line> = Vec::with_capacity(self.lines.len());
        for &line in self.lines.iter().rev() {
            if matches!(line, Line::Let(val) if !is_used[val.0]) {
                continue;
            }
            for val in self.operands(line) {
                is_used[val.0] = true;
            }
            kept.push(line);
        }
        kept.reverse();
        self.lines = kept;
    }

    /// A load waits for its one reader if no store and no end of a loop comes between them.
    fn fold_loads(&mut self) {
        let mut readers: Vec<u32> = vec![0; self.lives.len()];
        let mut stretch_of: Vec<usize> = vec![0; self.lives.len()];
        let mut stretch: usize = 0;
        for at in 0..self.lines.len() {
            let line: Line = self.lines[at];
            stretch += usize::from(matches!(line, Line::Open(_) | Line::Close(_)));
            for val in self.operands(line) {
                readers[val.0] += 1;
                self.lives[val.0].is_folded = readers[val.0] == 1
                    && stretch_of[val.0] == stretch
                    && matches!(self.expr(val), Expr::Load(Memory::Row(_), _));
            }
            match line {
                Line::Let(val) => stretch_of[val.0] = stretch,
                _ => stretch += 1,
            }
        }
        let lives: &[Life] = &self.lives;
        self.lines.retain(|line| !matches!(line, Line::Let(val) if lives[val.0].is_folded));
    }

    fn find_lives(&mut self) {
        for (at, line) in self.lines.iter().enumerate() {
            match *line {
                Line::Open(number) => self.loops[number].open = at,
                Line::Close(number) => self.loops[number].close = at,
                _ => {}
            }
        }
        // The parameter is there before the first line, and so outside a loop that opens there.
        let mut depth_of: Vec<usize> = vec![0; self.lives.len()];
        let mut open_loops: Vec<usize> = Vec::new();
        for at in 0..self.lines.len() {
            let line: Line = self.lines[at];
            for val in self.reads(line) {
                let entered_later: Option<&usize> = open_loops.get(depth_of[val.0]);
                let life: &mut Life = &mut self.lives[val.0];
                life.uses.push(at as u32);
                life.last = entered_later.map_or(at, |&number| self.loops[number].close);
            }
            match line {
                Line::Open(number) => open_loops.push(number),
                Line::Close(_) => _ = open_loops.pop(),
                _ => {}
            }
            for val in self.defined_by(line) {
                depth_of[val.0] = open_loops.len();
                self.lives[val.0].first = at;
                self.lives[val.0].last = at;
            }
        }
    }

    pub fn defined_by(&self, line: Line) -> Reads {
        match line {
            Line::Let(val) => smallvec![val],
            Line::Open(at) => {
                let header: &Loop = &self.loops[at];
                header.carried.iter().map(|own| own.current).chain([header.counter]).collect()
            }
            Line::Close(at) => self.loops[at].carried.iter().map(|own| own.end).collect(),
            Line::Store(..) | Line::AddToTotal(..) => Reads::new(),
        }
    }
}

pub fn base_of(memory: Memory) -> Val {
    match memory {
        Memory::Element(base) | Memory::Row(base) => base,
        _ => unreachable!("only programs for a GPU have {memory:?}"),
    }
}
