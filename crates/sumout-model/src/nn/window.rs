//! The window of a convolution or a pool along one axis, and the sizes that follow from it.

use crate::require::EXACT_IN_F32;
use crate::tracer::attempt;
use crate::{ErrorKind, Value, new_error};

#[derive(Clone, Copy, Debug)]
pub(super) struct Window {
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
    /// At each end.
    pub padding: usize,
    /// Whether it is padded so that it ends at the position of its output.
    pub is_causal: bool,
    /// Set if each input spreads over a window of the output, which has this many more positions.
    pub output_padding: Option<usize>,
}

/// Makes the trace fail.
pub(super) fn refuse(kind: ErrorKind, message: impl Into<String>) {
    attempt::<()>(|_| new_error(kind, message.into()).fail());
}

impl Window {
    pub fn new(taps: usize) -> Self {
        Self { taps, stride: 1, dilation: 1, padding: 0, is_causal: false, output_padding: None }
    }

    pub fn check(self) {
        let settings: [(&str, usize, usize); 5] = [
            ("kernel's size", self.taps, 1),
            ("stride", self.stride, 1),
            ("dilation", self.dilation, 1),
            ("padding", self.padding, 0),
            ("output padding", self.output_padding.unwrap_or(0), 0),
        ];
        for (name, value, least) in settings {
            if !(least..EXACT_IN_F32).contains(&value) {
                let message: String = format!(
                    "the {name} is {value}, but must be at least {least} and below {EXACT_IN_F32}"
                );
                refuse(ErrorKind::InvalidValue, message);
            }
        }
        if self.is_causal && self.padding > 0 {
            let message: &str = "a causal convolution pads itself; leave out `padding`";
            refuse(ErrorKind::InvalidValue, message);
        }
        let limit: usize = self.stride.max(self.dilation);
        if let Some(extra) = self.output_padding.filter(|&extra| extra >= limit) {
            let message: String = format!(
                "the output padding is {extra}, but must be less than the stride or the dilation"
            );
            refuse(ErrorKind::InvalidValue, message);
        }
    }

    /// The distance from its first tap to its last.
    fn reach(self) -> f64 {
        (self.taps as f64 - 1.0) * self.dilation as f64
    }

    /// The padding before the first position.
    pub fn before(self) -> f64 {
        if self.is_causal { self.reach() } else { self.padding as f64 }
    }

    /// The padding at both ends together.
    pub fn all_padding(self) -> f64 {
        self.before() + self.padding as f64
    }

    /// The input and the output, as the side that has a position for each window, and the side that
    /// the windows lie on.
    pub fn coarse_and_fine<T>(self, from: T, to: T) -> [T; 2] {
        if self.output_padding.is_some() { [from, to] } else { [to, from] }
    }

    /// The length of the fine side, if the coarse one has one position. Each further position adds
    /// a stride.
    pub fn fine_length_of_one(self) -> f64 {
        self.reach() + 1.0 - self.all_padding() + self.output_padding.unwrap_or(0) as f64
    }

    pub fn keeps_length(self) -> bool {
        self.stride == 1 && self.fine_length_of_one() == 1.0
    }

    /// How many positions the output has, if the input has `length`. Padding alone gives none.
    pub fn output_length(self, length: Value) -> Value {
        if self.keeps_length() {
            return length;
        }
        let stride: f64 = self.stride as f64;
        let first: f64 = self.fine_length_of_one();
        let exact: Value = match self.output_padding {
            Some(_) => length * stride + (first - stride),
            None => quotient(length + (stride - first), stride),
        };
        length.gt(0.0).select(exact.maximum(0.0), 0.0)
    }
}

/// ⌊`whole` / `divisor`⌋, however the division rounds.
fn quotient(whole: Value, divisor: f64) -> Value {
    if divisor == 1.0 {
        return whole;
    }
    let nearest: Value = (whole / divisor + 0.5).floor();
    nearest - (nearest * divisor).gt(whole)
}

/// The builder methods of a layer that has `windows`.
macro_rules! window_settings {
    ($(#[$stride:meta])*) => {
        $(#[$stride])*
        pub fn stride(self, stride: [usize; N]) -> Self {
            self.with_each(stride, |window, stride| window.stride = stride)
        }

        /// How many positions of padding each end of each axis has. The default is 0.
        pub fn padding(self, padding: [usize; N]) -> Self {
            self.with_each(padding, |window, padding| window.padding = padding)
        }

        /// The distance between neighbouring elements of the kernel. The default is 1.
        pub fn dilation(self, dilation: [usize; N]) -> Self {
            self.with_each(dilation, |window, dilation| window.dilation = dilation)
        }

        fn with_each(mut self, values: [usize; N], set: fn(&mut Window, usize)) -> Self {
            for (window, value) in self.windows.iter_mut().zip(values) {
                set(window, value);
            }
            self
        }
    };
}

pub(super) use window_settings;
