//! Two registers as one vector. Each step of a polynomial waits for the step before it, so two
//! independent evaluations, interleaved, keep the processor busy where one would not.

use std::ops::{Add, Div, Mul, Sub};

use sumout_ssa::elementary::Arithmetic;

use crate::vector::Vector;

#[derive(Clone, Copy)]
pub struct RegisterPair<V>(V, V);

macro_rules! both {
    ($($method:ident($($other:ident),*);)*) => {$(
        #[cfg_attr(optimised, inline(always))]
        fn $method(self, $($other: Self),*) -> Self {
            Self(self.0.$method($($other.0),*), self.1.$method($($other.1),*))
        }
    )*};
}

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl<V: Vector> $operator for RegisterPair<V> {
            type Output = Self;

            both!($method(other););
        }
    )*};
}

macro_rules! comparisons {
    ($($method:ident)*) => {$(
        #[cfg_attr(optimised, inline(always))]
        fn $method(self, other: Self) -> Self::Mask {
            (self.0.$method(other.0), self.1.$method(other.1))
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl<V: Vector> Arithmetic for RegisterPair<V> {
    type Mask = (V::Mask, V::Mask);

    both!(mul_add(b, c); greater_or_other(other); lesser_or_other(other););
    both!(low_bits_as_exponent(); centred_mantissa(); centred_exponent(););
    comparisons!(less equal);

    #[cfg_attr(optimised, inline(always))]
    fn is_f32(self) -> bool {
        self.0.is_f32()
    }

    #[cfg_attr(optimised, inline(always))]
    fn number(self, value: f64) -> Self {
        Self(self.0.number(value), self.1.number(value))
    }

    #[cfg_attr(optimised, inline(always))]
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self {
        Self(V::select(mask.0, yes.0, no.0), V::select(mask.1, yes.1, no.1))
    }
}

impl<V: Vector> Vector for RegisterPair<V> {
    type Isa = V::Isa;
    type Real = V::Real;
    const WIDTH: usize = 2 * V::WIDTH;

    both!(neg(); abs(); sqrt(););
    comparisons!(less_or_equal);

    #[cfg_attr(optimised, inline(always))]
    fn splat(isa: V::Isa, value: V::Real) -> Self {
        Self(V::splat(isa, value), V::splat(isa, value))
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn load(isa: V::Isa, at: *const V::Real) -> Self {
        // SAFETY: the caller's promise covers both halves.
        unsafe { Self(V::load(isa, at), V::load(isa, at.add(V::WIDTH))) }
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn store(self, at: *mut V::Real) {
        // SAFETY: the caller's promise covers both halves.
        unsafe {
            self.0.store(at);
            self.1.store(at.add(V::WIDTH));
        }
    }

    #[cfg_attr(optimised, inline(always))]
    fn isa(self) -> V::Isa {
        self.0.isa()
    }

    #[cfg_attr(optimised, inline(always))]
    fn for_each_lane(&mut self, mut visit: impl FnMut(&mut V::Real)) {
        self.0.for_each_lane(&mut visit);
        self.1.for_each_lane(&mut visit);
    }

    #[cfg_attr(optimised, inline(always))]
    fn sum(self) -> V::Real {
        (self.0 + self.1).sum()
    }
}
