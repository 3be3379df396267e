//! Element-by-element kernels. A fused pair rounds exactly as its parts do, so a value that two
//! regions compute has the same bits in both.

use std::marker::PhantomData;

use sumout_ir::{Binary, Op, Reduction, Unary};
use sumout_plan::LANES;
use sumout_ssa::elementary;

use super::call::{Body, Call, Kernel, Row, kernel};
use crate::vector::{F32s, Real, Vector};

/// A function of `ARITY` vectors, which ignores the others.
trait Formula {
    const ARITY: usize;

    fn apply<V: Vector>(a: V, b: V, c: V) -> V;
}

macro_rules! formulas {
    ($($name:ident / $arity:literal ($a:pat, $b:pat, $c:pat) => $value:expr;)*) => {$(
        struct $name;

        impl Formula for $name {
            const ARITY: usize = $arity;

            #[cfg_attr(optimised, inline(always))]
            fn apply<V: Vector>($a: V, $b: V, $c: V) -> V {
                $value
            }
        }
    )*};
}

formulas! {
    Neg/1 (x, _, _) => x.neg();
    Abs/1 (x, _, _) => x.abs();
    Square/1 (x, _, _) => x * x;
    Sqrt/1 (x, _, _) => x.sqrt();
    Exp/1 (x, _, _) => elementary::exp(x);
    Log/1 (x, _, _) => elementary::log(x);
    Log1p/1 (x, _, _) => elementary::log1p(x);
    Log1pOfFraction/1 (x, _, _) => elementary::log1p_of_fraction(x);
    Tanh/1 (x, _, _) => elementary::tanh(x);
    Sigmoid/1 (x, _, _) => x.number(1.0) / (x.number(1.0) + elementary::exp(x.neg()));
    Floor/1 (x, _, _) => x.map(Real::floor);
    FiniteOrZero/1 (x, _, _) => V::select(x.abs().less(x.number(f64::INFINITY)), x, x.number(0.0));
    Not/1 (x, _, _) => x.number(1.0) - x;
    Add/2 (a, b, _) => a + b;
    Sub/2 (a, b, _) => a - b;
    Mul/2 (a, b, _) => a * b;
    MulOrZero/2 (a, b, _) => zero_where(a, zero_where(b, a * b));
    Div/2 (a, b, _) => a / b;
    Max/2 (a, b, _) => elementary::max(a, b);
    Less/2 (a, b, _) => V::select(a.less(b), a.number(1.0), a.number(0.0));
    LessOrEqual/2 (a, b, _) => V::select(a.less_or_equal(b), a.number(1.0), a.number(0.0));
    Equal/2 (a, b, _) => V::select(a.equal(b), a.number(1.0), a.number(0.0));
    Select/3 (condition, yes, no) => V::select(condition.equal(yes.number(0.0)), no, yes);
}

/// `x`, but 0 wherever `factor` is.
#[cfg_attr(optimised, inline(always))]
pub fn zero_where<V: Vector>(factor: V, x: V) -> V {
    V::select(factor.equal(x.number(0.0)), x.number(0.0), x)
}

/// `Outer` on the result of `Inner` and on the argument after `Inner`'s own.
struct Then<Inner, Outer>(PhantomData<(Inner, Outer)>);

impl<Inner: Formula, Outer: Formula> Formula for Then<Inner, Outer> {
    const ARITY: usize = Inner::ARITY + Outer::ARITY - 1;

    #[cfg_attr(optimised, inline(always))]
    fn apply<V: Vector>(a: V, b: V, c: V) -> V {
        Outer::apply(Inner::apply(a, b, c), if Inner::ARITY == 1 { b } else { c }, c)
    }
}

struct Map<F, const SCALARS: u8>(PhantomData<F>);

impl<F: Formula, const SCALARS: u8> Body for Map<F, SCALARS> {
    #[cfg_attr(optimised, inline(always))]
    unsafe fn run<V: Vector>(isa: V::Isa, call: &Call) {
        let len = call.len;
        for row in 0..call.rows {
            // SAFETY: the call has `ARITY` arguments, and positions step by whole vectors below
            // `len`.
            unsafe {
                let out = call.row::<V::Real>(0, row);
                let a = Row::<V>::new(isa, call, 0, row, SCALARS);
                let b = if F::ARITY > 1 { Row::new(isa, call, 1, row, SCALARS) } else { a };
                let c = if F::ARITY > 2 { Row::new(isa, call, 2, row, SCALARS) } else { a };
                let mut at = 0;
                while at < len {
                    F::apply(a.get(at), b.get(at), c.get(at)).store(out.add(at));
                    at += V::WIDTH;
                }
            }
        }
    }
}

/// [`Map`] on one short row, for which starting its loops would take longer than the work.
struct Short<F, const SCALARS: u8>(PhantomData<F>);

impl<F: Formula, const SCALARS: u8> Body for Short<F, SCALARS> {
    #[cfg_attr(optimised, inline(always))]
    unsafe fn run<V: Vector>(isa: V::Isa, call: &Call) {
        // SAFETY: the call has `ARITY` arguments, whose rows are padded to `LANES`.
        unsafe {
            let a = Row::<V>::new(isa, call, 0, 0, SCALARS);
            let b = if F::ARITY > 1 { Row::new(isa, call, 1, 0, SCALARS) } else { a };
            let c = if F::ARITY > 2 { Row::new(isa, call, 2, 0, SCALARS) } else { a };
            let mut at = 0;
            loop {
                let result = F::apply(a.get(at), b.get(at), c.get(at));
                result.store(call.at[0].cast::<V::Real>().add(at));
                at += V::WIDTH;
                if V::WIDTH >= LANES || at >= call.len {
                    return;
                }
            }
        }
    }
}

fn either<V: Vector, F: Formula, const SCALARS: u8>(is_short: bool) -> Kernel {
    if is_short { kernel::<V, Short<F, SCALARS>> } else { kernel::<V, Map<F, SCALARS>> }
}

/// Some argument always varies along the row. The constant conditions keep the compiler from
/// building kernels for arguments that a formula lacks.
fn map<V: Vector, F: Formula>(scalars: u8, is_short: bool) -> Kernel {
    if const { F::ARITY > 1 } {
        match scalars {
            1 => return either::<V, F, 1>(is_short),
            2 => return either::<V, F, 2>(is_short),
            _ => {}
        }
    }
    if const { F::ARITY > 2 } {
        match scalars {
            3 => return either::<V, F, 3>(is_short),
            4 => return either::<V, F, 4>(is_short),
            5 => return either::<V, F, 5>(is_short),
            6 => return either::<V, F, 6>(is_short),
            _ => {}
        }
    }
    assert_eq!(scalars, 0);
    either::<V, F, 0>(is_short)
}

fn pair<V: Vector>(inner: &Op, outer: &Op) -> Option<fn(u8, bool) -> Kernel> {
    macro_rules! pairs {
        ($($inner_kind:ident $inner:ident, $outer_kind:ident $outer:ident;)*) => {
            match (inner, outer) {
                $((Op::$inner_kind($inner_kind::$inner), Op::$outer_kind($outer_kind::$outer)) => {
                    Some(map::<V, Then<$inner, $outer>>)
                })*
                _ => None,
            }
        };
    }
    pairs! {
        Binary Sub, Unary Exp;
        Binary Sub, Unary Square;
        Binary Sub, Binary Mul;
        Binary Mul, Binary Add;
        Binary Mul, Binary Sub;
        Binary Add, Binary Add;
        Binary MulOrZero, Binary Add;
        Unary Log, Binary Add;
        Unary Square, Binary Mul;
        Binary MulOrZero, Binary MulOrZero;
        Binary Div, Binary Mul;
    }
}

/// Whether one kernel applies `outer` to the result of `inner`.
pub fn fuses(inner: &Op, outer: &Op) -> bool {
    matches!(
        (inner, outer),
        (Op::Binary(Binary::MulOrZero), Op::Contract(Binary::MulOrZero, _))
            | (Op::Unary(Unary::Log), Op::Reduce(Reduction::Sum, _))
    ) || pair::<F32s<pulp::Scalar>>(inner, outer).is_some()
}

pub fn choose<V: Vector>(inner: Option<&Op>, op: &Op, scalars: u8, is_short: bool) -> Kernel {
    let choose = match (inner, op) {
        (Some(inner), _) => {
            pair::<V>(inner, op).expect("the planner fuses only what `fuses` allows")
        }
        (None, Op::Unary(function)) => match function {
            Unary::Neg => map::<V, Neg>,
            Unary::Abs => map::<V, Abs>,
            Unary::Square => map::<V, Square>,
            Unary::Sqrt => map::<V, Sqrt>,
            Unary::Exp => map::<V, Exp>,
            Unary::Log => map::<V, Log>,
            Unary::Log1p => map::<V, Log1p>,
            Unary::Log1pOfFraction => map::<V, Log1pOfFraction>,
            Unary::Tanh => map::<V, Tanh>,
            Unary::Sigmoid => map::<V, Sigmoid>,
            Unary::Floor => map::<V, Floor>,
            Unary::FiniteOrZero => map::<V, FiniteOrZero>,
            Unary::Not => map::<V, Not>,
        },
        (None, Op::Binary(function)) => match function {
            Binary::Add => map::<V, Add>,
            Binary::Sub => map::<V, Sub>,
            Binary::Mul | Binary::And => map::<V, Mul>,
            Binary::MulOrZero => map::<V, MulOrZero>,
            Binary::Div => map::<V, Div>,
            Binary::Max | Binary::Or => map::<V, Max>,
            Binary::Less => map::<V, Less>,
            Binary::LessOrEqual => map::<V, LessOrEqual>,
            Binary::Equal => map::<V, Equal>,
        },
        (None, Op::Select) => map::<V, Select>,
        _ => unreachable!("{op:?} does not act element by element"),
    };
    choose(scalars, is_short)
}
