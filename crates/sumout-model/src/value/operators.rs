//! Rust's operators on values.

use std::ops::{
    Add, AddAssign, BitAnd, BitOr, Div, DivAssign, Mul, MulAssign, Neg, Not, Sub, SubAssign,
};

use sumout_ir::{Binary, Graph, Unary};

use crate::Value;

macro_rules! arithmetic {
    ($($operator:ident $method:ident $assign:ident $assign_method:ident;)*) => {$(
        impl $operator for Value {
            type Output = Value;

            #[track_caller]
            fn $method(self, other: Value) -> Value {
                self.binary(Binary::$operator, other)
            }
        }

        impl $operator<f64> for Value {
            type Output = Value;

            #[track_caller]
            fn $method(self, other: f64) -> Value {
                self.binary(Binary::$operator, other.into())
            }
        }

        impl $operator<Value> for f64 {
            type Output = Value;

            #[track_caller]
            fn $method(self, other: Value) -> Value {
                Value::from(self).binary(Binary::$operator, other)
            }
        }

        impl<T: Into<Value>> $assign<T> for Value {
            #[track_caller]
            fn $assign_method(&mut self, other: T) {
                *self = self.binary(Binary::$operator, other.into());
            }
        }
    )*};
}

arithmetic! {
    Add add AddAssign add_assign;
    Sub sub SubAssign sub_assign;
    Mul mul MulAssign mul_assign;
    Div div DivAssign div_assign;
}

impl Neg for Value {
    type Output = Value;

    #[track_caller]
    fn neg(self) -> Value {
        self.map(Graph::neg)
    }
}

impl BitAnd for Value {
    type Output = Value;

    #[track_caller]
    fn bitand(self, other: Value) -> Value {
        self.binary(Binary::And, other)
    }
}

impl BitOr for Value {
    type Output = Value;

    #[track_caller]
    fn bitor(self, other: Value) -> Value {
        self.binary(Binary::Or, other)
    }
}

impl Not for Value {
    type Output = Value;

    #[track_caller]
    fn not(self) -> Value {
        self.map_condition(|graph, x| graph.unary(Unary::Not, x))
    }
}
