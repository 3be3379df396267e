//! Convolutions, as products of a kernel with patches.

use std::panic::Location;

use super::affine::{affine, apart_from, uniform};
use super::axes::{Axes, Axis, dims_of};
use super::patches::Patches;
use super::window::{Window, window_settings};
use crate::dim::declare;
use crate::prefix::qualified;
use crate::tracer::{attempt, on_behalf_of};
use crate::{Dim, IntoDims, Value};

/// What both kinds of convolution have besides their windows.
#[derive(Clone, Debug)]
struct Channels {
    name: String,
    inputs: Vec<Dim>,
    outputs: Vec<Dim>,
    has_bias: bool,
}

impl Channels {
    #[track_caller]
    fn new(name: &str, inputs: Vec<Dim>, outputs: Vec<Dim>) -> Self {
        Self { name: qualified(name), inputs, outputs, has_bias: true }
    }

    fn weight(&self) -> String {
        format!("{}.weight", self.name)
    }

    fn bias(&self) -> Option<String> {
        self.has_bias.then(|| format!("{}.bias", self.name))
    }

    /// The dimensions of the kernel.
    fn taps(&self, windows: &[Window]) -> Vec<Dim> {
        let along = |(at, window): (usize, &Window)| {
            declare(&format!("{} kernel {at}", self.name), window.taps.into())
        };
        windows.iter().enumerate().map(along).collect()
    }

    /// Refuses a dimension that is both a channel and an axis.
    fn check_apart_from(&self, axes: &[Axis]) {
        for channels in [&self.inputs, &self.outputs] {
            attempt(|tracer| tracer.order(&[&channels[..], &dims_of(axes)].concat()));
        }
    }

    /// The kernel's dimensions, and the patches that it sees of `x`.
    fn patches(
        &self,
        x: Value,
        windows: &[Window],
        from: &[Axis],
        to: &[Axis],
    ) -> (Vec<Dim>, Patches) {
        self.check_apart_from(from);
        self.check_apart_from(to);
        let taps: Vec<Dim> = self.taps(windows);
        let patches: Patches = Patches::new(x, windows, &taps, from, to);
        (taps, patches)
    }
}

/// A convolution along `N` axes, with the parameters `name.weight` and `name.bias`. It is PyTorch's
/// `Conv1d`, `Conv2d` or `Conv3d`, and pads with zeros.
///
/// An axis of n positions becomes one of
/// ⌊(n + 2 padding - dilation (kernel - 1) - 1) / stride⌋ + 1.
///
/// ```
/// use sumout::{nn::Conv, prelude::*};
///
/// fn model(m: &Trace) {
///     let image = (m.dim("height", 2), m.dim("width", 4));
///     let small = (m.dim("small height", 1), m.dim("small width", 2));
///     let layer = Conv::new("conv", (), m.dim("channels", 1), [2, 2]).stride([2, 2]);
///     m.deterministic("y", layer.apply(m.input("x", image), image, small));
/// }
///
/// let data = Data::new().with("x", [[1.0, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0]]);
/// let mut fit = Svi::new(model, AutoDelta::new()).build(&data)?;
/// fit.set("conv.weight", [10.0, 0.0, 0.0, 1.0])?;
/// fit.set("conv.bias", 0.5)?;
/// assert_eq!(*fit.value("y")?, [16.5, 38.5]);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Conv<const N: usize> {
    channels: Channels,
    windows: [Window; N],
}

impl<const N: usize> Conv<N> {
    /// A layer from the channels `inputs` to `outputs`, which may be the same, and either of which
    /// may be `()`. `kernel` has its size along each axis.
    ///
    /// If `outputs` start with a dimension that the input has and `inputs` lack, its positions are
    /// PyTorch's groups, which do not mix.
    #[track_caller]
    pub fn new(
        name: &str,
        inputs: impl IntoDims,
        outputs: impl IntoDims,
        kernel: [usize; N],
    ) -> Self {
        let channels: Channels = Channels::new(name, inputs.into_dims(), outputs.into_dims());
        Self { channels, windows: kernel.map(Window::new) }
    }

    window_settings! {
        /// How far the kernel moves from one output to the next. The default is 1.
    }

    /// The same layer with no bias.
    pub fn without_bias(mut self) -> Self {
        self.channels.has_bias = false;
        self
    }

    /// Its output for `x`, with the axes `to` in place of `from`. An axis that keeps its size may
    /// be in both.
    ///
    /// A row that has a length is convolved as if it ended there, and its output is 0 beyond its
    /// own [length](Self::lengths).
    #[track_caller]
    pub fn apply(&self, x: Value, from: impl Axes<N>, to: impl Axes<N>) -> Value {
        let Self { channels, windows } = self;
        on_behalf_of(Some(&channels.name), Location::caller(), || {
            let (taps, patches) = channels.patches(x, windows, &from.axes(), &to.axes());
            // Renaming the input costs less than renaming its patches.
            let (x, inputs) = apart_from(x, &channels.inputs, &channels.outputs);
            let terms: Vec<Dim> = [inputs, taps].concat();
            let unfolded: Value = patches.unfold(x, 0.0);
            let weight: String = channels.weight();
            let bias: Option<String> = channels.bias();
            let outputs: &[Dim] = &channels.outputs;
            patches.trimmed(affine(unfolded, &terms, outputs, &weight, bias.as_deref(), &terms))
        })
    }
}

impl Conv<1> {
    /// The same layer, padded at the start alone, so that output i reads no input after position
    /// i × stride.
    pub fn causal(mut self) -> Self {
        self.windows[0].is_causal = true;
        self
    }

    /// The lengths of its output, for rows of these `lengths`.
    #[track_caller]
    pub fn lengths(&self, lengths: Value) -> Value {
        on_behalf_of(None, Location::caller(), || self.windows[0].output_length(lengths))
    }
}

/// The transpose of a [`Conv`], in which each input spreads over a window of the output. It is
/// PyTorch's `ConvTranspose1d`, `ConvTranspose2d` or `ConvTranspose3d`, with the parameters
/// `name.weight` and `name.bias`. Its padding is cut off the output.
///
/// An axis of n positions becomes one of
/// (n - 1) stride - 2 padding + dilation (kernel - 1) + output padding + 1.
///
/// ```
/// use sumout::{nn::ConvTranspose, prelude::*};
///
/// fn model(m: &Trace) {
///     let coarse = m.dim("coarse", 2);
///     let layer = ConvTranspose::new("up", (), (), [3]).stride([2]).without_bias();
///     m.deterministic("y", layer.apply(m.input("x", coarse), coarse, m.dim("fine", 5)));
/// }
///
/// let data = Data::new().with("x", [2.0, 4.0]);
/// let mut fit = Svi::new(model, AutoDelta::new()).build(&data)?;
/// fit.set("up.weight", [0.5, 1.0, 0.5])?; // linear interpolation
/// assert_eq!(*fit.value("y")?, [1.0, 2.0, 3.0, 4.0, 2.0]);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ConvTranspose<const N: usize> {
    channels: Channels,
    windows: [Window; N],
}

impl<const N: usize> ConvTranspose<N> {
    /// A layer with the channels and the kernel of [`Conv::new`].
    #[track_caller]
    pub fn new(
        name: &str,
        inputs: impl IntoDims,
        outputs: impl IntoDims,
        kernel: [usize; N],
    ) -> Self {
        let channels: Channels = Channels::new(name, inputs.into_dims(), outputs.into_dims());
        Self { channels, windows: kernel.map(Window::new) }.output_padding([0; N])
    }

    window_settings! {
        /// How far the kernel moves from one input to the next. The default is 1.
    }

    /// How many more positions the output has at the end of each axis: fewer than the stride or
    /// the dilation. The default is 0.
    pub fn output_padding(self, output_padding: [usize; N]) -> Self {
        self.with_each(output_padding, |window, extra| window.output_padding = Some(extra))
    }

    /// The same layer with no bias.
    pub fn without_bias(mut self) -> Self {
        self.channels.has_bias = false;
        self
    }

    /// Its output for `x`; see [`Conv::apply`].
    #[track_caller]
    pub fn apply(&self, x: Value, from: impl Axes<N>, to: impl Axes<N>) -> Value {
        let Self { channels, windows } = self;
        on_behalf_of(Some(&channels.name), Location::caller(), || {
            let (taps, patches) = channels.patches(x, windows, &from.axes(), &to.axes());
            let x: Value = from.axes().iter().fold(x, |x, axis| axis.filled(x, 0.0));
            let (x, inputs) = apart_from(x, &channels.inputs, &channels.outputs);
            // PyTorch lists the groups first, and counts its fan along the other outputs.
            let (groups, outputs): (Vec<Dim>, Vec<Dim>) =
                channels.outputs.iter().partition(|&&dim| x.varies_along(&[dim]));
            let fan: Vec<Dim> = [outputs, taps].concat();
            let order: Vec<Dim> = [&groups[..], &inputs, &fan].concat();
            let weight: Value = uniform(&channels.weight(), &order, &fan);
            let mut y: Value = patches.fold(x.dot(weight, inputs));
            if let Some(bias) = channels.bias() {
                y += uniform(&bias, &channels.outputs, &fan);
            }
            patches.trimmed(y)
        })
    }
}

impl ConvTranspose<1> {
    /// The lengths of its output, for rows of these `lengths`.
    #[track_caller]
    pub fn lengths(&self, lengths: Value) -> Value {
        on_behalf_of(None, Location::caller(), || self.windows[0].output_length(lengths))
    }
}
