//! The arithmetic on the elements of a tile.

use crate::{Binary, Op, Reduction, Unary};

/// `function` of each element. Those that checks are made of get loops of their own, which the
/// compiler can vectorise.
pub(super) fn unary(function: Unary, x: &[f64]) -> Vec<f64> {
    macro_rules! with_own_loops {
        ($($name:ident)*) => {
            match function {
                $(Unary::$name => x.iter().map(|&x| Unary::$name.apply(x)).collect(),)*
                _ => x.iter().map(|&x| function.apply(x)).collect(),
            }
        };
    }
    with_own_loops!(Abs Floor Not)
}

/// Like [`unary`], for two arguments.
pub(super) fn binary(function: Binary, a: &[f64], b: &[f64]) -> Vec<f64> {
    let pairs = a.iter().zip(b);
    macro_rules! with_own_loops {
        ($($name:ident)*) => {
            match function {
                $(Binary::$name => pairs.map(|(&a, &b)| Binary::$name.apply(a, b)).collect(),)*
                _ => pairs.map(|(&a, &b)| function.apply(a, b)).collect(),
            }
        };
    }
    with_own_loops!(Sub Mul MulOrZero Less LessOrEqual Equal And Or)
}

/// How a reduction, a contraction or a scatter combines its terms.
pub(super) fn reduction_of(op: &Op) -> Reduction {
    if let Op::Reduce(reduction, _) = op { *reduction } else { Reduction::Sum }
}

/// Combines each term that `op` makes of `args` with the total at its target.
pub(super) fn add_terms(op: &Op, args: &[&[f64]], targets: &[usize], totals: &mut [f64]) {
    let terms = match op {
        Op::Contract(product, _) => &binary(*product, args[0], args[1]),
        _ => args[0],
    };
    let reduction = reduction_of(op);
    for (&target, &term) in targets.iter().zip(terms) {
        match reduction {
            Reduction::Sum => totals[target] += term,
            Reduction::Max => totals[target] = Binary::Max.apply(totals[target], term),
        }
    }
}
