//! Recurrent layers.

use std::panic::Location;

use super::affine::affine;
use crate::dim::declare;
use crate::prefix::qualified;
use crate::tracer::on_behalf_of;
use crate::{Dim, IntoDims, Plate, Value};

/// What GRUs and LSTMs share.
#[derive(Clone, Debug)]
struct Stack {
    name: String,
    inputs: Vec<Dim>,
    hidden: Dim,
    gates: Dim,
    layers: usize,
    directions: Option<Dim>,
    has_bias: bool,
}

/// One layer in one direction.
struct Cell<'a> {
    stack: &'a Stack,
    inputs: Vec<Dim>,
    /// What ends its parameters' names.
    suffix: String,
}

impl Cell<'_> {
    /// What the input `x` (`side` is "ih") or the state ("hh") adds to each gate.
    fn gates(&self, side: &str, x: Value, inputs: &[Dim]) -> Value {
        let Stack { name, hidden, gates, has_bias, .. } = self.stack;
        let weight = format!("{name}.weight_{side}{}", self.suffix);
        let bias = format!("{name}.bias_{side}{}", self.suffix);
        affine(x, inputs, &[*gates, *hidden], &weight, has_bias.then_some(&bias), &[*hidden])
    }

    fn input_share(&self, x: Value) -> Value {
        self.gates("ih", x, &self.inputs)
    }

    fn state_share(&self, h: Value) -> Value {
        let hidden = self.stack.hidden;
        self.gates("hh", h.broadcast(hidden), &[hidden])
    }

    /// `all` split into its gates.
    fn each<const GATES: usize>(&self, all: Value) -> [Value; GATES] {
        std::array::from_fn(|gate| all.at_dim(self.stack.gates, gate as f64))
    }

    fn gru(&self, x: Value, h: Value) -> Value {
        let from_input = self.input_share(x);
        let from_state = self.state_share(h);
        let [reset_x, update_x, new_x] = self.each(from_input);
        let [reset_h, update_h, new_h] = self.each(from_state);
        let new = (new_x + (reset_x + reset_h).sigmoid() * new_h).tanh();
        new + (update_x + update_h).sigmoid() * (h - new)
    }

    fn lstm(&self, x: Value, (h, c): (Value, Value)) -> (Value, Value) {
        let from_input = self.input_share(x);
        let from_state = self.state_share(h);
        let [input, forget, new, output] = self.each(from_input + from_state);
        let c = forget.sigmoid() * c + input.sigmoid() * new.tanh();
        (output.sigmoid() * c.tanh(), c)
    }
}

impl Stack {
    #[track_caller]
    fn new(name: &str, inputs: Vec<Dim>, hidden: Dim, gates: usize) -> Self {
        let name: &str = &qualified(name);
        let gates = declare(&format!("{name} gates"), gates.into());
        Self {
            name: name.into(),
            inputs,
            hidden,
            gates,
            layers: 1,
            directions: None,
            has_bias: true,
        }
    }

    fn outputs(&self) -> Vec<Dim> {
        self.directions.into_iter().chain([self.hidden]).collect()
    }

    #[track_caller]
    fn step<T>(&self, step: impl FnOnce(&Cell) -> T) -> T {
        on_behalf_of(Some(&self.name), Location::caller(), || {
            step(&Cell { stack: self, inputs: self.inputs.clone(), suffix: String::new() })
        })
    }

    /// `scan(cell, time, input, zeros)` runs one layer in one direction.
    #[track_caller]
    fn run(
        &self,
        time: Plate,
        x: Value,
        scan: impl Fn(&Cell, Plate, Value, Value) -> Value,
    ) -> Value {
        on_behalf_of(Some(&self.name), Location::caller(), || {
            let batch = x.dims_without(&[&self.inputs[..], &[time.dim]].concat());
            let zeros = Value::from(0.0).broadcast((batch, self.hidden));
            let mut output = x;
            for layer in 0..self.layers {
                let input = output;
                let inputs = if layer == 0 { self.inputs.clone() } else { self.outputs() };
                let one_way = |time: Plate, way: &str| {
                    let suffix = format!("_l{layer}{way}");
                    let cell = Cell { stack: self, inputs: inputs.clone(), suffix };
                    scan(&cell, time, input, zeros)
                };
                output = one_way(time, "");
                if let Some(directions) = self.directions {
                    let is_forwards = directions.positions().eq(0.0);
                    output = is_forwards.select(output, one_way(time.reversed(), "_reverse"));
                }
            }
            output
        })
    }
}

macro_rules! recurrent_layer {
    ($(#[$doc:meta])* $name:ident, $gates:literal; $(#[$example:meta])*) => {
        $(#[$doc])*
        ///
        /// [`run`](Self::run) has the parameters `name.weight_ih_l0`, `name.weight_hh_l0`,
        /// `name.bias_ih_l0` and `name.bias_hh_l0`, with `_l1` for the second layer and `_reverse`
        /// added for the other direction. [`step`](Self::step) is PyTorch's cell, whose names have
        /// no `_l0`.
        $(#[$example])*
        #[derive(Clone, Debug)]
        #[must_use]
        pub struct $name(Stack);

        impl $name {
            /// One layer, from `inputs` to a state over `hidden`.
            #[track_caller]
            pub fn new(name: &str, inputs: impl IntoDims, hidden: impl Into<Dim>) -> Self {
                Self(Stack::new(name, inputs.into_dims(), hidden.into(), $gates))
            }

            /// A stack of this many layers, at least 1, each reading the one below.
            pub fn layers(self, layers: usize) -> Self {
                Self(Stack { layers: layers.max(1), ..self.0 })
            }

            /// Each layer also reads backwards, from each row's own last step.
            #[track_caller]
            pub fn bidirectional(self) -> Self {
                let directions = declare(&format!("{} directions", self.0.name), 2.into());
                Self(Stack { directions: Some(directions), ..self.0 })
            }

            /// The same layers with no biases.
            pub fn without_bias(self) -> Self {
                Self(Stack { has_bias: false, ..self.0 })
            }

            /// The dimensions of its output at one step: the two directions if it has them, then
            /// `hidden`.
            pub fn outputs(&self) -> Vec<Dim> {
                self.0.outputs()
            }
        }
    };
}

recurrent_layer! {
    /// A gated recurrent unit. Its gates are reset, update and new, in that order.
    Gru, 3;
    ///
    /// ```
    /// use sumout::{nn::Gru, prelude::*};
    ///
    /// fn model(m: &Trace) {
    ///     let time = m.plate("time", ..);
    ///     let layer = Gru::new("gru", (), m.dim("hidden", 1)).without_bias();
    ///     m.deterministic("h", layer.run(time, m.input("x", time)));
    /// }
    ///
    /// let data = Data::new().with("x", [1.0, 2.0]);
    /// let mut fit = Svi::new(model, AutoDelta::new()).build(&data)?;
    /// // Only the new gate reads the input, and the update gate stays at one half.
    /// fit.set("gru.weight_ih_l0", [0.0, 0.0, 1.0])?;
    /// fit.set("gru.weight_hh_l0", [0.0; 3])?;
    /// let first = 0.5 * f64::tanh(1.0);
    /// let second = 0.5 * f64::tanh(2.0) + 0.5 * first;
    /// approx::assert_relative_eq!(fit.value("h")?[..], [first, second][..], max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
}

recurrent_layer! {
    /// A long short-term memory. Its gates are input, forget, cell and output, in that order.
    Lstm, 4;
    ///
    /// ```
    /// use sumout::{nn::Lstm, prelude::*};
    ///
    /// fn model(m: &Trace) {
    ///     let time = m.plate("time", ..);
    ///     let layer = Lstm::new("lstm", (), m.dim("hidden", 1)).without_bias();
    ///     m.deterministic("h", layer.run(time, m.input("x", time)));
    /// }
    ///
    /// let data = Data::new().with("x", [1.0, 2.0]);
    /// let mut fit = Svi::new(model, AutoDelta::new()).build(&data)?;
    /// // Only the cell gate reads the input, and the other three stay at one half.
    /// fit.set("lstm.weight_ih_l0", [0.0, 0.0, 1.0, 0.0])?;
    /// fit.set("lstm.weight_hh_l0", [0.0; 4])?;
    /// let memory = 0.5 * f64::tanh(2.0) + 0.25 * f64::tanh(1.0);
    /// approx::assert_relative_eq!(fit.value("h")?[1], 0.5 * memory.tanh(), max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
}

impl Gru {
    /// The state after reading `x` in the state `h`, for a [`scan`](Plate::scan) of your own.
    #[track_caller]
    pub fn step(&self, x: Value, h: Value) -> Value {
        self.0.step(|cell| cell.gru(x, h))
    }

    /// The top layer's state at each step of `time`, starting from 0; beyond a row's length, 0.
    #[track_caller]
    pub fn run(&self, time: Plate, x: Value) -> Value {
        self.0.run(time, x, |cell, time, x, zeros| time.scan(zeros, |h| cell.gru(x, h)))
    }
}

impl Lstm {
    /// The output and the memory after reading `x` with those in `state`, for a
    /// [`scan`](Plate::scan) of your own.
    #[track_caller]
    pub fn step(&self, x: Value, state: (Value, Value)) -> (Value, Value) {
        self.0.step(|cell| cell.lstm(x, state))
    }

    /// The top layer's output at each step of `time`, starting from 0; beyond a row's length, 0.
    #[track_caller]
    pub fn run(&self, time: Plate, x: Value) -> Value {
        self.0.run(time, x, |cell, time, x, zeros| {
            time.scan((zeros, zeros), |state| cell.lstm(x, state)).0
        })
    }
}
