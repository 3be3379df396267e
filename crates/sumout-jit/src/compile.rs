//! Chooses how each step of a plan runs, from the plan alone, and generates the code.

use sumout_ir::DimId;
use sumout_plan::{LANES, Plan, Region, Step};
use sumout_ssa::Program;

use crate::block::{self, LARGEST_BLOCK, ShortRegion, ShortStep};
use crate::code::{Code, Entry, is_supported};
use crate::setting::{Locate, MOST_CODE_BYTES, Setting};
use crate::staged::{self, Staged};
use crate::x86::{self, VECTOR_BYTES};

/// A plan with more instructions comes from a long loop in the model. Only its scans and its long
/// regions are compiled, since the code of the rest would crowd them out.
const MANY_INSTRUCTIONS: usize = 5000;

/// A plan's code, and where it runs.
#[derive(Default)]
pub struct Compiled {
    /// Every function; none if there is nothing to compile.
    pub code: Option<Code>,
    /// For each phase, the treatments of its steps, in order. Steps after the last are interpreted.
    pub phases: Vec<Vec<Treatment>>,
}

/// How one step of a plan runs, or several.
#[derive(Clone, Debug)]
pub enum Treatment {
    /// A region on the interpreter.
    Interpreted,
    /// A region whose tiles run code.
    Staged(Box<Staged>),
    /// A loop that the interpreter turns, with the treatments of its body.
    Loop(Vec<Treatment>),
    /// Steps that are one function.
    Block(Box<Block>),
}

/// Short regions and scans, which one call runs on one thread.
#[derive(Clone, Debug)]
pub struct Block {
    /// The function, or those of the pieces of one region, in order.
    pub entries: Vec<Entry>,
    /// How many steps it stands for.
    pub steps: usize,
    /// For each of their regions: the dimension of the scan that it is in, if any, and the relative
    /// cost of each instruction.
    pub regions: Vec<(Option<DimId>, Vec<usize>)>,
}

struct Compiler {
    bytes: Vec<u8>,
    is_full: bool,
    is_long_plan: bool,
    /// The number of the next region.
    region: usize,
}

/// The code of `plan`, whose views `locate` finds. It fails only if the code cannot be mapped.
pub fn compile(plan: &Plan, locate: Locate) -> std::io::Result<Compiled> {
    assert!(is_supported());
    let instructions: usize = plan.regions().map(|region| region.instructions.len()).sum();
    let mut compiler = Compiler {
        bytes: Vec::new(),
        is_full: false,
        is_long_plan: instructions > MANY_INSTRUCTIONS,
        // The data phase runs too seldom to repay compiling it.
        region: Step::region_count(&plan.phases[0]),
    };
    let setting = Setting { plan, locate, loops: Vec::new(), shared: None };
    let mut phases: Vec<Vec<Treatment>> = vec![Vec::new()];
    phases.extend(plan.phases[1..].iter().map(|steps| compiler.steps(&setting, steps)));
    let bytes: Option<&[u8]> = Some(&compiler.bytes[..]).filter(|bytes| !bytes.is_empty());
    Ok(Compiled { code: bytes.map(Code::map).transpose()?, phases })
}

impl Compiler {
    fn steps<'a>(&mut self, setting: &Setting<'a>, steps: &'a [Step]) -> Vec<Treatment> {
        let mut treatments: Vec<Treatment> = Vec::new();
        let mut rest: &[Step] = steps;
        while !rest.is_empty() {
            let short: Vec<ShortStep> = self.short_steps(setting, rest);
            let (taken, after) = rest.split_at(short.len().max(1));
            match self.block(setting, &short) {
                Some(block) => {
                    self.region += Step::region_count(taken);
                    treatments.push(Treatment::Block(Box::new(block)));
                }
                None => treatments.extend(taken.iter().map(|step| self.step(setting, step))),
            }
            rest = after;
        }
        treatments
    }

    /// As many steps from the first on as can be one block.
    fn short_steps<'a>(&self, setting: &Setting<'a>, steps: &'a [Step]) -> Vec<ShortStep<'a>> {
        let mut cost: usize = 0;
        let fitting = |step: &'a Step| {
            let repeats: bool = matches!(step, Step::Loop(_)) || !setting.loops.is_empty();
            if self.is_full || (self.is_long_plan && !repeats) {
                return None;
            }
            let short: ShortStep = ShortStep::new(setting, step)?;
            cost += short.cost();
            (cost <= LARGEST_BLOCK).then_some(short)
        };
        steps.iter().map_while(fitting).collect()
    }

    fn block(&mut self, setting: &Setting, steps: &[ShortStep]) -> Option<Block> {
        if steps.is_empty() {
            return None;
        }
        let entry: Entry = self.assemble(&block::program(setting, steps, self.region))?;
        let mut regions: Vec<(Option<DimId>, Vec<usize>)> = Vec::new();
        for step in steps {
            let time: Option<DimId> = step.scan.map(|header| header.dim);
            regions.extend(step.regions.iter().map(|region| (time, region.costs().collect())));
        }
        Some(Block { entries: vec![entry], steps: steps.len(), regions })
    }

    fn step<'a>(&mut self, setting: &Setting<'a>, step: &'a Step) -> Treatment {
        match step {
            Step::Region(region) => {
                self.region += 1;
                match self.region_alone(setting, region) {
                    Treatment::Interpreted => self.region_in_pieces(setting, region),
                    staged => staged,
                }
            }
            Step::Loop(header) => {
                let shared: Option<DimId> = header.shared.map(|split| split.dim);
                let inside = Setting { shared, ..setting.inside(header) };
                Treatment::Loop(match &header.body[..] {
                    // Threads take this to its end, a tile at a time.
                    [body @ Step::Region(Region { persistent: Some(_), .. })] => {
                        vec![self.step(&inside, body)]
                    }
                    body => self.steps(&inside, body),
                })
            }
        }
    }

    fn region_alone(&mut self, setting: &Setting, region: &Region) -> Treatment {
        let is_long: bool = region.dim.is_some_and(|dim| setting.capacity(dim) > 16 * LANES);
        if self.is_full || (self.is_long_plan && !is_long) {
            return Treatment::Interpreted;
        }
        let before: usize = self.bytes.len();
        match staged::stage(setting, region, &mut |program| self.assemble(program)) {
            Some(staged) => Treatment::Staged(Box::new(staged)),
            None => {
                self.bytes.truncate(before);
                Treatment::Interpreted
            }
        }
    }

    /// A scan's short region that has too many instructions for one function.
    fn region_in_pieces(&mut self, setting: &Setting, region: &Region) -> Treatment {
        let repeats: bool = !setting.loops.is_empty() && region.persistent.is_none();
        let whole = (repeats && !self.is_full).then(|| ShortRegion::of_any_cost(setting, region));
        let Some(whole) = whole.flatten().filter(ShortRegion::is_too_costly) else {
            return Treatment::Interpreted;
        };
        let before: usize = self.bytes.len();
        let entries = block::pieces(setting, &whole).map(|program| self.assemble(&program));
        let Some(entries) = entries.collect() else {
            self.bytes.truncate(before);
            return Treatment::Interpreted;
        };
        let regions = vec![(None, whole.costs().collect())];
        Treatment::Block(Box::new(Block { entries, steps: 1, regions }))
    }

    fn assemble(&mut self, program: &Program) -> Option<Entry> {
        let function: x86::Function = x86::assemble(program)?;
        let start: usize = self.bytes.len().next_multiple_of(VECTOR_BYTES);
        if start + function.bytes.len() > MOST_CODE_BYTES {
            self.is_full = true;
            return None;
        }
        self.bytes.resize(start, 0);
        self.bytes.extend(function.bytes);
        Some(Entry(start + function.entry))
    }
}
