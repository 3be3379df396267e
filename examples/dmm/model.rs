//! A deep Markov model: a GRU over past latents proposes the next one, and an MLP emits from it.

use sumout::nn::{Gru, Mlp};
use sumout::prelude::*;

#[derive(Clone, Copy)]
pub struct Widths {
    pub latent: usize,
    /// Of the GRU.
    pub state: usize,
    /// Of the hidden layers that give the prior and the guide.
    pub transition: usize,
    pub emitter: usize,
    pub outputs: usize,
}

/// A normal over `outputs`, whose mean and scale an MLP computes from `x`.
fn normal(
    m: &Trace,
    name: &str,
    x: Value,
    [inputs, hidden, outputs]: [Dim; 3],
    activation: fn(Value) -> Value,
) -> impl Distribution {
    let moments = m.dim("moments", 2);
    let both = Mlp::new(name, inputs, hidden, (moments, outputs)).activation(activation).apply(x);
    let loc = both.at_dim(moments, 0.0);
    let scale = both.at_dim(moments, 1.0).softplus() + 1e-3;
    Normal::new(loc, scale).over(outputs)
}

/// What the model and the guide both declare.
struct Sequences {
    time: Plate,
    x: Value,
    latent: Dim,
    outputs: Dim,
}

impl Widths {
    fn sequences(self, m: &Trace) -> Sequences {
        let batch = m.plate("batch", ..);
        let outputs = m.dim("outputs", self.outputs);
        let time = batch.plate("time", ..).lengths(m.input("lengths", batch));
        let x = m.input("x", (batch, time, outputs));
        let latent = m.dim("latent", self.latent);
        Sequences { time, x, latent, outputs }
    }

    pub fn model(self, m: &Trace) {
        let Sequences { time, x, latent, outputs } = self.sequences(m);
        let state = m.dim("state", self.state);
        let transition = m.dim("transition", self.transition);
        let emitter = m.dim("emitter", self.emitter);
        let gru = Gru::new("gru", latent, state);
        let zero = Value::from(0.0);
        let (z, _) = time.scan((zero.broadcast(latent), zero.broadcast(state)), |(z, h)| {
            let h = gru.step(z, h);
            let prior = normal(m, "prior", h, [state, transition, latent], Value::relu);
            let z = time.sample("z", prior);
            (z, h)
        });
        time.observe("x", normal(m, "emit", z, [latent, emitter, outputs], Value::relu), x);
    }

    pub fn guide(self, g: &Trace) {
        let Sequences { time, x, latent, outputs } = self.sequences(g);
        let seen = g.dim("seen", self.latent + self.outputs);
        let hidden = g.dim("transition", self.transition);
        time.scan(Value::from(0.0).broadcast(latent), |z| {
            let both = Value::concat(&[(z, latent), (x, outputs)], seen);
            time.sample("z", normal(g, "q", both, [seen, hidden, latent], Value::tanh))
        });
    }
}
