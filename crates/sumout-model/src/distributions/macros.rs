//! Short ways to declare a distribution.

/// Declares a distribution whose constructor takes each parameter as a value or a number.
macro_rules! family {
    ($(#[$doc:meta])* $name:ident($($parameter:ident),*)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name {
            $($parameter: Value),*
        }

        impl $name {
            /// The distribution with these parameters.
            #[track_caller]
            pub fn new($($parameter: impl Into<Value>),*) -> Self {
                Self { $($parameter: $parameter.into()),* }
            }
        }
    };
}
pub(super) use family;

/// Lists fields as [`Distribution::parameters`].
macro_rules! parameters {
    ($this:ident; $($parameter:ident: $constraint:expr),*) => {
        vec![$(Parameter::new(stringify!($parameter), $this.$parameter, $constraint)),*]
    };
}
pub(super) use parameters;

/// Declares a family from its parameters' constraints, its support, its log density and its draw.
/// Any other methods of the trait follow a semicolon.
macro_rules! distribution {
    ($(#[$doc:meta])* $name:ident($($parameter:ident: $constraint:expr),*) on $support:expr,
     |$x:ident| $log_density:expr, |$noise:ident| $draw:expr $(; $($method:item)*)?) => {
        family! { $(#[$doc])* $name($($parameter),*) }

        impl Distribution for $name {
            #[allow(unused_variables)]
            fn support(&self) -> Constraint {
                let Self { $($parameter),* } = *self;
                $support
            }

            fn log_density(&self, $x: Value) -> Value {
                let Self { $($parameter),* } = *self;
                $log_density
            }

            fn parameters(&self) -> Vec<Parameter> {
                parameters!(self; $($parameter: $constraint),*)
            }

            fn draw(&self, $noise: &Noise) -> Option<Value> {
                let Self { $($parameter),* } = *self;
                let draw = $draw;
                Some(draw)
            }

            $($($method)*)?
        }
    };
}
pub(super) use distribution;
