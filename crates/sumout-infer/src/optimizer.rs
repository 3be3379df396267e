//! Adam, as nodes of the graph.

use sumout_ir::{Binary, Graph, InputId, NodeId, Origin, Role, Ty, Unary};
use sumout_model::{ErrorKind, Result, new_error};
use sumout_plan::Machine;

/// The Adam optimiser (Kingma and Ba, 2015), with PyTorch's defaults and arithmetic.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Adam {
    rate: f64,
    betas: (f64, f64),
    epsilon: f64,
    weight_decay: f64,
    rate_decay: f64,
}

impl Default for Adam {
    fn default() -> Self {
        Self::new(0.01)
    }
}

impl Adam {
    /// Adam with this learning rate.
    pub fn new(rate: f64) -> Self {
        Self { rate, betas: (0.9, 0.999), epsilon: 1e-8, weight_decay: 0.0, rate_decay: 1.0 }
    }

    /// How slowly the means of the gradient and of its square move. The defaults are 0.9 and 0.999.
    pub fn betas(self, first: f64, second: f64) -> Self {
        Self { betas: (first, second), ..self }
    }

    /// What is added to the denominator. The default is 1e-8.
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }

    /// Adds this multiple of each unconstrained parameter to its gradient.
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        Self { weight_decay, ..self }
    }

    /// Lowers the rate geometrically, so that it is `rate` after `steps` steps.
    pub fn decay_to(self, rate: f64, steps: u64) -> Self {
        Self { rate_decay: (rate / self.rate).powf(1.0 / steps.max(1) as f64), ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let (at_least_zero, fraction) =
            ((0.0..f64::INFINITY, "finite and not negative"), (0.0..1.0, "at least 0 and below 1"));
        let settings = [
            ("rate", self.rate, &at_least_zero),
            ("first beta", self.betas.0, &fraction),
            ("second beta", self.betas.1, &fraction),
            (
                "epsilon",
                self.epsilon,
                &(f64::from(f32::MIN_POSITIVE)..f64::INFINITY, "finite and above 1e-37"),
            ),
            ("weight decay", self.weight_decay, &at_least_zero),
            (
                "decay of the rate in one step",
                self.rate_decay,
                &(0.0..1.0f64.next_up(), "from 0 to 1"),
            ),
        ];
        match settings.into_iter().find(|(_, value, (range, _))| !range.contains(value)) {
            Some((name, value, (_, words))) => new_error(
                ErrorKind::InvalidSetting,
                format!("Adam's {name} is {value}, but must be {words}"),
            )
            .fail(),
            None => Ok(()),
        }
    }
}

/// Adam's part of a program.
#[derive(Clone, Debug)]
pub struct Update {
    adam: Adam,
    /// The rate, and the step from which it decays.
    rate: (f64, u64),
    /// The rate and the bias corrections, which the host computes in f64.
    step_size: InputId,
    correction: InputId,
    /// Two for each parameter.
    pub moments: Vec<InputId>,
}

impl Update {
    pub fn new(graph: &mut Graph, adam: Adam, parameters: &[InputId]) -> Self {
        graph.origin = Origin::default();
        let [step_size, correction] = ["(step size)", "(bias correction)"]
            .map(|name| graph.add_input(name, &[], Ty::Float, Role::Optimiser).0);
        let moments = parameters.iter().flat_map(|&parameter| {
            let declared = graph.input(parameter).clone();
            graph.origin = graph.origin_of(declared.node).clone();
            [(); 2].map(|()| {
                graph.add_input(&declared.name, &declared.order, Ty::Float, Role::Optimiser).0
            })
        });
        Self { adam, rate: (adam.rate, 0), step_size, correction, moments: moments.collect() }
    }

    /// What one update writes.
    pub fn stores(
        &self,
        graph: &mut Graph,
        parameters: &[InputId],
        gradients: &[NodeId],
    ) -> Vec<NodeId> {
        let (adam, mut stores) = (self.adam, Vec::new());
        let [step_size, correction] =
            [self.step_size, self.correction].map(|input| graph.input(input).node);
        for ((&parameter, &gradient), moments) in
            parameters.iter().zip(gradients).zip(self.moments.chunks(2))
        {
            let value = graph.input(parameter).node;
            graph.origin = graph.origin_of(value).clone();
            let decay = graph.with_number(Binary::MulOrZero, value, adam.weight_decay);
            let gradient = graph.add(gradient, decay);
            let square = graph.unary(Unary::Square, gradient);
            let [mean, mean_square] =
                [(moments[0], adam.betas.0, gradient), (moments[1], adam.betas.1, square)].map(
                    |(moment, beta, latest)| {
                        let (kept, added) = (
                            graph.scale(graph.input(moment).node, beta),
                            graph.scale(latest, 1.0 - beta),
                        );
                        let after = graph.add(kept, added);
                        stores.push(graph.store(moment, after));
                        after
                    },
                );
            let spread = graph.unary(Unary::Sqrt, mean_square);
            let spread = graph.mul(spread, correction);
            let spread = graph.with_number(Binary::Add, spread, adam.epsilon);
            let direction = graph.binary(Binary::Div, mean, spread);
            let change = graph.mul(direction, step_size);
            let moved = graph.sub(value, change);
            stores.push(graph.store(parameter, moved));
        }
        stores
    }

    pub fn set_rate(&mut self, rate: f64, steps: u64) -> Result<()> {
        Adam { rate, ..self.adam }.check()?;
        self.rate = (rate, steps);
        Ok(())
    }

    pub fn reset_rate(&mut self) {
        self.rate = (self.adam.rate, 0);
    }

    /// Readies the update that follows `steps` others.
    pub fn prepare(&self, machine: &mut Machine, graph: &Graph, steps: u64) {
        let [first, second] =
            [self.adam.betas.0, self.adam.betas.1].map(|beta| 1.0 - beta.powf((steps + 1) as f64));
        let rate = self.rate.0 * self.adam.rate_decay.powf((steps - self.rate.1) as f64);
        machine.write(graph, self.step_size, &|_| rate / first);
        machine.write(graph, self.correction, &|_| second.sqrt().recip());
    }
}
