//! Macros that turn declarations into code that compiles only if they are true.

use std::panic::{RefUnwindSafe, UnwindSafe};

/// All five auto traits. A type that lacks one lists those that it has.
pub trait AutoTraits: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe {}

impl<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe> AutoTraits for T {}

/// A value in a tuple, where it cannot coerce: a `&Vec<T>` does not pass for a `&[T]`.
macro_rules! exactly {
    ($value:expr) => {{
        let tuple = ($value,);
        tuple
    }};
}

/// Checks the methods in blocks of the form `impl[PARAMETERS] TYPE where [BOUNDS] { SIGNATURES }`.
///
/// Each signature becomes a function that passes its arguments to the real method and returns the
/// result. It has no other bounds, so it fails if the method asks for more or borrows for longer.
macro_rules! methods {
    ($(impl $parameters:tt $type:ty $(where [$($bounds:tt)*])? { $($signatures:tt)* })+) => {$(
        methods!(@each $parameters $type, [$($($bounds)*)?] $($signatures)*);
    )+};
    (@each $parameters:tt $type:ty, $bounds:tt $(
        fn $name:ident $(<$own:tt $(: $bound:path)?>)? ($($arguments:tt)*) $(-> $result:ty)?;
    )+) => {$(
        methods!(@one $parameters $type, $bounds $name [$($own $(: $bound)?)?] ($($arguments)*)
            ($($result)?));
    )+};
    (@one [$($parameters:tt)*] $type:ty, [$($bounds:tt)*] $name:ident [$($own:tt)*]
        ($($arguments:tt)*) $result:ty
    ) => {
        #[allow(unused_parens)]
        const _: () = {
            // A trait gives `Self` and elided lifetimes the meaning that they have in the library.
            trait Released<$($parameters)*>: Sized where $($bounds)* {
                fn released<$($own)*>($($arguments)*) -> ($result,);
            }
            impl<$($parameters)*> Released<$($parameters)*> for $type where $($bounds)* {
                fn released<$($own)*>($($arguments)*) -> ($result,) {
                    exactly!(methods!(@call Self::$name, $($arguments)*))
                }
            }
        };
    };
    (@call $method:expr, &mut $($arguments:tt)*) => {
        methods!(@call $method, $($arguments)*)
    };
    (@call $method:expr, $(&)? $($argument:ident $(: $type:ty)?),* $(,)?) => {
        $method($($argument),*)
    };
}

/// Checks lines of the form `TYPE: TRAIT, TRAIT where [GENERIC PARAMETERS];`.
macro_rules! implements {
    ($($type:ty: $($trait:path),+ $(where [$($parameters:tt)*])?;)+) => {$(
        #[allow(clippy::implied_bounds_in_impls, reason = "a line lists supertraits too")]
        const _: () = {
            fn released<$($($parameters)*)?>(value: $type) -> impl $($trait +)+ {
                value
            }
        };
    )+};
}

/// Checks public fields. These structs are all `#[non_exhaustive]`, so they may gain others.
macro_rules! fields {
    ($($name:ident { $($field:ident: $type:ty),+ $(,)? })+) => {$($(
        const _: fn($name) -> ($type,) = |value| exactly!(value.$field);
    )+)+};
}

/// Checks that an enum starts with these variants, whose numbers users can see with `as`.
macro_rules! numbered {
    ($name:ident: $($variant:ident),+) => {
        const _: () = {
            enum Released {
                $($variant),+
            }
            $(assert!($name::$variant as usize == Released::$variant as usize);)+
        };
    };
}
