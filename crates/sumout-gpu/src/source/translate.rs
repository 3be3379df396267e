//! From a scalar program to a CubeCL kernel, which CubeCL compiles into WGSL or CUDA C++.

use std::hash::{DefaultHasher, Hash, Hasher};

use cubecl::ir::{
    Arithmetic, AtomicOp, BinaryOperator, Bitwise, Branch, Builtin, Comparison, ConstantValue,
    ElemType, FloatKind, FmaOperator, If, IndexAssignOperator, IndexOperator, Instruction, Loop,
    Operation, Operator, Plane, RangeLoop, Select, Synchronization, UIntKind, UnaryOperator,
    Variable,
};
use cubecl::prelude::{
    CubeDim, KernelBuilder, KernelDefinition, KernelSettings, Scope, StorageType, Type,
};
use rustc_hash::FxHashMap;
use sumout_ssa::{Access, BinOp, Expr, Kind, Memory, Program, QUAD, Statement, UnOp, Val};

pub const KERNEL_NAME: &str = "sumout";

/// Shared memory starts on this many bytes, so that the compiler may read it in vectors.
const SHARED_ALIGNMENT: usize = 16;

/// Stands for a program, so that equal ones are compiled once and need not be compared.
pub type Fingerprint = [u64; 2];

pub struct Kernel {
    pub program: Program,
    pub fingerprint: Fingerprint,
}

/// The CubeCL types of a program's values.
pub trait Types {
    fn element(&self, kind: Kind) -> ElemType;
    fn ty(&self, kind: Kind) -> Type;
    fn binding_type(&self, access: Access) -> Type;
}

fn only_for_cpus(what: impl std::fmt::Debug) -> ! {
    unreachable!("only programs for a CPU have {what:?}")
}

impl Types for Program {
    fn element(&self, kind: Kind) -> ElemType {
        match (kind, self.is_f64) {
            (Kind::Word, _) | (Kind::Cell, false) => ElemType::UInt(UIntKind::U32),
            (Kind::Cell, true) => ElemType::UInt(UIntKind::U64),
            (Kind::Float, false) => ElemType::Float(FloatKind::F32),
            (Kind::Float, true) => ElemType::Float(FloatKind::F64),
            (Kind::Bool, _) => ElemType::Bool,
            (Kind::Offset, _) => only_for_cpus(kind),
        }
    }

    fn ty(&self, kind: Kind) -> Type {
        Type::scalar(self.element(kind))
    }

    fn binding_type(&self, access: Access) -> Type {
        let atom = if self.has_float_atomics { Kind::Float } else { Kind::Cell };
        match access {
            Access::Atomic => Type::new(StorageType::Atomic(self.element(atom))),
            Access::Quads => self.ty(Kind::Cell).with_vector_size(QUAD),
            Access::Plain | Access::ReadOnly => self.ty(Kind::Cell),
        }
    }
}

impl Kernel {
    pub fn new(program: Program) -> Self {
        let fingerprint = [0u8, 1].map(|salt| {
            let mut hasher = DefaultHasher::new();
            (salt, &program).hash(&mut hasher);
            hasher.finish()
        });
        Self { program, fingerprint }
    }

    pub(super) fn address_type(&self) -> StorageType {
        self.program.element(Kind::Word).into()
    }

    pub(super) fn define(&self) -> KernelDefinition {
        let program = &self.program;
        let mut builder = KernelBuilder::default();
        let width: CubeDim = CubeDim::new_1d(program.width as u32);
        let settings = KernelSettings::default().cube_dim(width).kernel_name(KERNEL_NAME);
        settings.address_type.register(&mut builder.scope);
        let mut translator = Translator {
            program,
            bindings: program
                .bindings
                .iter()
                .map(|&access| match access {
                    Access::ReadOnly | Access::Quads => {
                        *builder.input_array(program.binding_type(access))
                    }
                    _ => *builder.output_array(program.binding_type(access)),
                })
                .collect(),
            arguments: program
                .arguments
                .iter()
                .map(|&(_, kind)| *builder.scalar(program.element(kind).into()))
                .collect(),
            privates: program
                .privates
                .iter()
                .map(|&(kind, len)| *builder.scope.create_local_array(program.ty(kind), len))
                .collect(),
            shared: *builder.scope.create_shared_array(
                program.ty(Kind::Cell),
                program.shared_len.max(1),
                Some(SHARED_ALIGNMENT),
            ),
            values: vec![None; program.values.len()],
            quads: FxHashMap::default(),
        };
        translator.statements(&mut builder.scope, &program.body);
        builder.build(settings)
    }
}

struct Translator<'a> {
    program: &'a Program,
    bindings: Vec<Variable>,
    arguments: Vec<Variable>,
    privates: Vec<Variable>,
    shared: Variable,
    values: Vec<Option<Variable>>,
    /// The vector that each binding has at each index. Its parts are all defined in one block.
    quads: FxHashMap<(usize, Val), Variable>,
}

fn define(scope: &mut Scope, operation: impl Into<Operation>, ty: Type) -> Variable {
    let out = *scope.create_local(ty);
    scope.register(Instruction::new(operation, out));
    out
}

fn word(word: u8) -> Variable {
    let ty: Type = Type::scalar(ElemType::UInt(UIntKind::U32));
    Variable::constant(ConstantValue::UInt(word.into()), ty)
}

fn index(list: Variable, index: Variable) -> Operator {
    Operator::UncheckedIndex(IndexOperator { list, index, vector_size: 0, unroll_factor: 1 })
}

fn unary(op: UnOp, input: Variable) -> Operation {
    let x = UnaryOperator { input };
    match op {
        UnOp::Neg => Arithmetic::Neg(x).into(),
        UnOp::Abs => Arithmetic::Abs(x).into(),
        UnOp::Sqrt => Arithmetic::Sqrt(x).into(),
        UnOp::Floor => Arithmetic::Floor(x).into(),
        UnOp::Exp => Arithmetic::Exp(x).into(),
        UnOp::Log => Arithmetic::Log(x).into(),
        UnOp::Log1p => Arithmetic::Log1p(x).into(),
        UnOp::Tanh => Arithmetic::Tanh(x).into(),
        UnOp::Not => Operator::Not(x).into(),
        UnOp::Cast => Operator::Cast(x).into(),
        UnOp::Bits => Operator::Reinterpret(x).into(),
        UnOp::FromNeighbour(distance) => {
            Plane::ShuffleXor(BinaryOperator { lhs: input, rhs: word(distance) }).into()
        }
        UnOp::FromLane(_) => only_for_cpus(op),
    }
}

fn binary(op: BinOp, lhs: Variable, rhs: Variable) -> Operation {
    let both = BinaryOperator { lhs, rhs };
    match op {
        BinOp::Add => Arithmetic::Add(both).into(),
        BinOp::Sub => Arithmetic::Sub(both).into(),
        BinOp::Mul => Arithmetic::Mul(both).into(),
        BinOp::Div => Arithmetic::Div(both).into(),
        BinOp::Rem => Arithmetic::Modulo(both).into(),
        BinOp::Min => Arithmetic::Min(both).into(),
        BinOp::Max => Arithmetic::Max(both).into(),
        BinOp::Less => Comparison::Lower(both).into(),
        BinOp::LessOrEqual => Comparison::LowerEqual(both).into(),
        BinOp::Equal => Comparison::Equal(both).into(),
        BinOp::And => Operator::And(both).into(),
        BinOp::Or => Operator::Or(both).into(),
        BinOp::BitAnd => Bitwise::BitwiseAnd(both).into(),
        BinOp::BitOr => Bitwise::BitwiseOr(both).into(),
        BinOp::BitXor => Bitwise::BitwiseXor(both).into(),
        BinOp::ShiftLeft => Bitwise::ShiftLeft(both).into(),
        BinOp::ShiftRight => Bitwise::ShiftRight(both).into(),
        BinOp::InLane(_) => only_for_cpus(op),
    }
}

impl Translator<'_> {
    fn get(&self, val: Val) -> Variable {
        self.values[val.0].expect("a value is defined before it is used")
    }

    fn memory(&self, memory: Memory) -> Variable {
        match memory {
            Memory::Binding(at) | Memory::Quads(at, _) => self.bindings[at],
            Memory::Private(at) => self.privates[at],
            Memory::Shared => self.shared,
            Memory::Element(_) | Memory::Row(_) => only_for_cpus(memory),
        }
    }

    /// A reference to cell `at` of `memory`, if that is atomic.
    fn atom(&self, scope: &mut Scope, memory: Memory, at: Variable) -> Option<Variable> {
        let Memory::Binding(binding) = memory else { return None };
        let ty: Type = self.program.binding_type(Access::Atomic);
        let is_atomic: bool = self.program.bindings[binding] == Access::Atomic;
        is_atomic.then(|| define(scope, index(self.bindings[binding], at), ty))
    }

    fn load(&mut self, scope: &mut Scope, memory: Memory, place: Val, ty: Type) -> Variable {
        let at: Variable = self.get(place);
        if let Some(input) = self.atom(scope, memory, at) {
            return define(scope, AtomicOp::Load(UnaryOperator { input }), ty);
        }
        let whole: Operator = index(self.memory(memory), at);
        let Memory::Quads(binding, part) = memory else { return define(scope, whole, ty) };
        let of_quads: Type = self.program.binding_type(Access::Quads);
        let quad: Variable =
            *self.quads.entry((binding, place)).or_insert_with(|| define(scope, whole, of_quads));
        define(scope, index(quad, word(part)), ty)
    }

    fn store(&self, scope: &mut Scope, memory: Memory, index: Variable, value: Variable) {
        if let Some(atom) = self.atom(scope, memory, index) {
            let operation = AtomicOp::Store(UnaryOperator { input: value });
            return scope.register(Instruction::new(operation, atom));
        }
        let assignment = IndexAssignOperator { index, value, vector_size: 0, unroll_factor: 1 };
        let operation = Operator::UncheckedIndexAssign(assignment);
        scope.register(Instruction::new(operation, self.memory(memory)));
    }

    fn value(&mut self, scope: &mut Scope, val: Val) -> Variable {
        let (expr, kind) = self.program.values[val.0];
        let ty = self.program.ty(kind);
        match expr {
            Expr::Word(word) => Variable::constant(ConstantValue::UInt(word.into()), ty),
            Expr::Bool(flag) => Variable::constant(ConstantValue::Bool(flag), ty),
            // WGSL refuses to divide by 0 in a constant expression, so the number gets a variable.
            Expr::Float(bits) => define(
                scope,
                Operation::Copy(Variable::constant(ConstantValue::Float(f64::from_bits(bits)), ty)),
                ty,
            ),
            Expr::Lane => Variable::builtin(Builtin::UnitPosX, ty.storage_type()),
            Expr::Group => Variable::builtin(Builtin::CubePos, ty.storage_type()),
            Expr::Argument(argument) => {
                let at = self
                    .program
                    .arguments
                    .iter()
                    .position(|known| known.0 == argument)
                    .expect("it is listed");
                define(scope, Operation::Copy(self.arguments[at]), ty)
            }
            Expr::Counter => self.get(val),
            Expr::UnOp(op, x) => define(scope, unary(op, self.get(x)), ty),
            Expr::BinOp(op, a, b) => define(scope, binary(op, self.get(a), self.get(b)), ty),
            Expr::Select(cond, then, or_else) => define(
                scope,
                Operator::Select(Select {
                    cond: self.get(cond),
                    then: self.get(then),
                    or_else: self.get(or_else),
                }),
                ty,
            ),
            Expr::Load(memory, at) => self.load(scope, memory, at, ty),
            Expr::MulAdd(a, b, c) => {
                let [a, b, c] = [a, b, c].map(|val| self.get(val));
                define(scope, Arithmetic::Fma(FmaOperator { a, b, c }), ty)
            }
            Expr::Cell(_) | Expr::Offset(_) | Expr::Parameter => only_for_cpus(expr),
        }
    }

    /// Without float atomics: take the cell's number, add it to ours, and swap the sum in, until
    /// the swap displaces nothing. WGSL's compare-and-swap may fail without saying so through
    /// CubeCL.
    fn atomic_add(&self, scope: &mut Scope, binding: usize, at: Variable, value: Variable) {
        let [cell, float, flag] =
            [Kind::Cell, Kind::Float, Kind::Bool].map(|kind| self.program.ty(kind));
        let lhs = self.atom(scope, Memory::Binding(binding), at).expect("the binding is atomic");
        if self.program.has_float_atomics {
            define(scope, AtomicOp::Add(BinaryOperator { lhs, rhs: value }), float);
            return;
        }
        let pending = *scope.create_local_mut(float);
        let empty = Variable::constant(ConstantValue::UInt(0), cell);
        scope.register(Instruction::new(Operation::Copy(value), pending));
        let mut body = scope.child();
        let taken = define(&mut body, AtomicOp::Swap(BinaryOperator { lhs, rhs: empty }), cell);
        let taken = define(&mut body, unary(UnOp::Bits, taken), float);
        let sum = define(&mut body, binary(BinOp::Add, pending, taken), float);
        let rhs = define(&mut body, unary(UnOp::Bits, sum), cell);
        let displaced = define(&mut body, AtomicOp::Swap(BinaryOperator { lhs, rhs }), cell);
        body.register(Instruction::new(unary(UnOp::Bits, displaced), pending));
        let cond = define(&mut body, binary(BinOp::Equal, displaced, empty), flag);
        let mut done = body.child();
        done.register(Branch::Break);
        body.register(Branch::If(Box::new(If { cond, scope: done })));
        scope.register(Branch::Loop(Box::new(Loop { scope: body })));
    }

    fn statements(&mut self, scope: &mut Scope, statements: &[Statement]) {
        for statement in statements {
            match *statement {
                Statement::Let(val) => self.values[val.0] = Some(self.value(scope, val)),
                Statement::Store(memory, at, value) => {
                    self.store(scope, memory, self.get(at), self.get(value))
                }
                Statement::AtomicAdd(binding, at, value) => {
                    self.atomic_add(scope, binding, self.get(at), self.get(value))
                }
                Statement::AddToTotal(..) => only_for_cpus(statement),
                Statement::For { counter, start, end, step, ref carried, ref body } => {
                    if !carried.is_empty() {
                        only_for_cpus(carried);
                    }
                    let mut inner = scope.child();
                    let i = *inner.create_local_restricted(self.program.ty(Kind::Word));
                    self.values[counter.0] = Some(i);
                    self.statements(&mut inner, body);
                    let header = RangeLoop {
                        i,
                        start: self.get(start),
                        end: self.get(end),
                        step: Some(self.get(step)),
                        inclusive: false,
                        scope: inner,
                    };
                    scope.register(Branch::RangeLoop(Box::new(header)));
                }
                Statement::If(condition, ref body) => {
                    let mut inner = scope.child();
                    self.statements(&mut inner, body);
                    scope.register(Branch::If(Box::new(If {
                        cond: self.get(condition),
                        scope: inner,
                    })));
                }
                Statement::Barrier { is_shared } => scope.register(if is_shared {
                    Synchronization::SyncCube
                } else {
                    Synchronization::SyncStorage
                }),
            }
        }
    }
}
