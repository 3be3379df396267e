//! One interface to vectors of f32 and f64 on every instruction set.

use std::ops::{Add, Div, Mul, Sub};

use bytemuck::Pod;
use pulp::Simd;
use sumout_ssa::elementary::Arithmetic;

/// An instruction set.
pub trait Isa: Simd {
    const NAME: &'static str;
    /// Whether its maximum and minimum give their second argument if either is NaN, as x86's do.
    const PREFERS_SECOND: bool = false;

    /// # Safety
    /// The processor must have it.
    unsafe fn assume() -> Self;
}

impl Isa for pulp::Scalar {
    const NAME: &'static str = "scalar";

    unsafe fn assume() -> Self {
        Self
    }
}

macro_rules! isa {
    ($arch:literal, $isa:ty, $name:literal) => {
        #[cfg(target_arch = $arch)]
        impl Isa for $isa {
            const NAME: &'static str = $name;
            const PREFERS_SECOND: bool = cfg!(target_arch = "x86_64");

            #[cfg_attr(optimised, inline(always))]
            unsafe fn assume() -> Self {
                // SAFETY: the caller's promise.
                unsafe { Self::new_unchecked() }
            }
        }
    };
}

isa!("x86_64", pulp::x86::V3, "AVX2");
isa!("x86_64", pulp::x86::V4, "AVX-512");
isa!("aarch64", pulp::aarch64::Neon, "NEON");

/// f32 or f64. An index is kept as the bits of an integer of the same width, a bool as 0 or 1.
pub trait Real:
    Pod + PartialOrd + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    const IS_F32: bool;

    fn of(value: f64) -> Self;
    fn of_integer(value: i32) -> Self;
    fn wide(self) -> f64;
    fn floor(self) -> Self;
    fn is_nan(self) -> bool;
    fn of_index(index: usize) -> Self;
    fn index(self) -> usize;
}

/// Lanes of one [`Real`] in a register.
pub trait Vector: Arithmetic {
    type Isa: Isa;
    type Real: Real;
    const WIDTH: usize;

    fn splat(isa: Self::Isa, value: Self::Real) -> Self;
    /// # Safety
    /// `at` must be valid for reading `WIDTH` elements.
    unsafe fn load(isa: Self::Isa, at: *const Self::Real) -> Self;
    /// # Safety
    /// `at` must be valid for writing `WIDTH` elements.
    unsafe fn store(self, at: *mut Self::Real);
    fn isa(self) -> Self::Isa;
    fn for_each_lane(&mut self, visit: impl FnMut(&mut Self::Real));
    fn neg(self) -> Self;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn less_or_equal(self, other: Self) -> Self::Mask;
    fn sum(self) -> Self::Real;

    /// For what `pulp` lacks: the compiler compiles these loops into vector instructions.
    #[cfg_attr(optimised, inline(always))]
    fn map(mut self, function: impl Fn(Self::Real) -> Self::Real) -> Self {
        self.for_each_lane(|lane| *lane = function(*lane));
        self
    }
}

macro_rules! operators {
    ($vector:ident: $($operator:ident $method:ident $simd:ident),*) => {$(
        impl<S: Isa> $operator for $vector<S> {
            type Output = Self;

            #[cfg_attr(optimised, inline(always))]
            fn $method(self, other: Self) -> Self {
                Self(self.0, self.0.$simd(self.1, other.1))
            }
        }
    )*};
}

macro_rules! precision {
    ($vector:ident, $real:ident, $bits:ty, $lanes:ident, $mask:ident;
     $splat:ident $add:ident $sub:ident $mul:ident $div:ident $mul_add:ident $neg:ident $abs:ident
     $sqrt:ident $less:ident $less_or_equal:ident $equal:ident $select:ident $sum:ident
     $max:ident $min:ident) => {
        impl Real for $real {
            const IS_F32: bool = size_of::<Self>() == 4;

            #[cfg_attr(optimised, inline(always))]
            fn of(value: f64) -> Self {
                value as Self
            }

            #[cfg_attr(optimised, inline(always))]
            fn of_integer(value: i32) -> Self {
                value as Self
            }

            #[cfg_attr(optimised, inline(always))]
            fn wide(self) -> f64 {
                self.into()
            }

            #[cfg_attr(optimised, inline(always))]
            fn floor(self) -> Self {
                $real::floor(self)
            }

            #[cfg_attr(optimised, inline(always))]
            fn is_nan(self) -> bool {
                $real::is_nan(self)
            }

            #[cfg_attr(optimised, inline(always))]
            fn of_index(index: usize) -> Self {
                Self::from_bits(index as $bits)
            }

            #[cfg_attr(optimised, inline(always))]
            fn index(self) -> usize {
                self.to_bits() as usize
            }
        }

        #[derive(Clone, Copy)]
        pub struct $vector<S: Isa>(S, S::$lanes);

        operators!($vector: Add add $add, Sub sub $sub, Mul mul $mul, Div div $div);

        impl<S: Isa> Arithmetic for $vector<S> {
            type Mask = S::$mask;

            #[cfg_attr(optimised, inline(always))]
            fn is_f32(self) -> bool {
                $real::IS_F32
            }

            #[cfg_attr(optimised, inline(always))]
            fn number(self, value: f64) -> Self {
                Self::splat(self.0, value as $real)
            }

            #[cfg_attr(optimised, inline(always))]
            fn mul_add(self, b: Self, c: Self) -> Self {
                Self(self.0, self.0.$mul_add(self.1, b.1, c.1))
            }

            #[cfg_attr(optimised, inline(always))]
            fn greater_or_other(self, other: Self) -> Self {
                match S::PREFERS_SECOND {
                    true => Self(self.0, self.0.$max(self.1, other.1)),
                    false => Self::select(other.less(self), self, other),
                }
            }

            #[cfg_attr(optimised, inline(always))]
            fn lesser_or_other(self, other: Self) -> Self {
                match S::PREFERS_SECOND {
                    true => Self(self.0, self.0.$min(self.1, other.1)),
                    false => Self::select(self.less(other), self, other),
                }
            }

            #[cfg_attr(optimised, inline(always))]
            fn less(self, other: Self) -> S::$mask {
                self.0.$less(self.1, other.1)
            }

            #[cfg_attr(optimised, inline(always))]
            fn equal(self, other: Self) -> S::$mask {
                self.0.$equal(self.1, other.1)
            }

            #[cfg_attr(optimised, inline(always))]
            fn select(mask: S::$mask, yes: Self, no: Self) -> Self {
                Self(yes.0, yes.0.$select(mask, yes.1, no.1))
            }

            #[cfg_attr(optimised, inline(always))]
            fn low_bits_as_exponent(self) -> Self {
                self.map(|x| $real::from_bits(x.to_bits() << self.mantissa_bits()))
            }

            #[cfg_attr(optimised, inline(always))]
            fn centred_mantissa(self) -> Self {
                let floor: $bits = std::$real::consts::FRAC_1_SQRT_2.to_bits();
                let field: $bits = (1 << self.mantissa_bits()) - 1;
                self.map(|x| $real::from_bits(floor + (x.to_bits().wrapping_sub(floor) & field)))
            }

            #[cfg_attr(optimised, inline(always))]
            fn centred_exponent(self) -> Self {
                let lift: $bits = $real::to_bits(1.0) - std::$real::consts::FRAC_1_SQRT_2.to_bits();
                let shift: u32 = self.mantissa_bits();
                let whole: $bits = ((1u64 << shift) as $real).to_bits();
                self.map(|x| $real::from_bits((x.to_bits().wrapping_add(lift) >> shift) | whole))
            }
        }

        impl<S: Isa> Vector for $vector<S> {
            type Isa = S;
            type Real = $real;
            const WIDTH: usize = size_of::<S::$lanes>() / size_of::<$real>();

            #[cfg_attr(optimised, inline(always))]
            fn splat(isa: S, value: $real) -> Self {
                Self(isa, isa.$splat(value))
            }

            #[cfg_attr(optimised, inline(always))]
            unsafe fn load(isa: S, at: *const $real) -> Self {
                // SAFETY: the caller's promise; any bits are valid lanes.
                Self(isa, unsafe { at.cast::<S::$lanes>().read_unaligned() })
            }

            #[cfg_attr(optimised, inline(always))]
            unsafe fn store(self, at: *mut $real) {
                // SAFETY: the caller's promise.
                unsafe { at.cast::<S::$lanes>().write_unaligned(self.1) }
            }

            #[cfg_attr(optimised, inline(always))]
            fn isa(self) -> S {
                self.0
            }

            #[cfg_attr(optimised, inline(always))]
            fn for_each_lane(&mut self, mut visit: impl FnMut(&mut $real)) {
                for lane in bytemuck::must_cast_slice_mut(std::slice::from_mut(&mut self.1)) {
                    visit(lane);
                }
            }

            #[cfg_attr(optimised, inline(always))]
            fn neg(self) -> Self {
                Self(self.0, self.0.$neg(self.1))
            }

            #[cfg_attr(optimised, inline(always))]
            fn abs(self) -> Self {
                Self(self.0, self.0.$abs(self.1))
            }

            #[cfg_attr(optimised, inline(always))]
            fn sqrt(self) -> Self {
                Self(self.0, self.0.$sqrt(self.1))
            }

            #[cfg_attr(optimised, inline(always))]
            fn less_or_equal(self, other: Self) -> S::$mask {
                self.0.$less_or_equal(self.1, other.1)
            }

            #[cfg_attr(optimised, inline(always))]
            fn sum(self) -> $real {
                self.0.$sum(self.1)
            }
        }
    };
}

precision!(F32s, f32, u32, f32s, m32s;
    splat_f32s add_f32s sub_f32s mul_f32s div_f32s mul_add_e_f32s neg_f32s abs_f32s
    sqrt_f32s less_than_f32s less_than_or_equal_f32s equal_f32s select_f32s
    reduce_sum_f32s max_f32s min_f32s);
precision!(F64s, f64, u64, f64s, m64s;
    splat_f64s add_f64s sub_f64s mul_f64s div_f64s mul_add_e_f64s neg_f64s abs_f64s
    sqrt_f64s less_than_f64s less_than_or_equal_f64s equal_f64s select_f64s
    reduce_sum_f64s max_f64s min_f64s);
