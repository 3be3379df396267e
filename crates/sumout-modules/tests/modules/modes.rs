//! Steps train a module, and queries evaluate it.

use approx::assert_relative_eq;
use burn::module::AutodiffModule;
use burn::nn::{BatchNorm, BatchNormConfig, Dropout, DropoutConfig, Linear, LinearConfig};
use burn::optim::{GradientsParams, Optimizer, SgdConfig};
use burn::prelude::{Backend, Module, Tensor};
use sumout::prelude::*;
use sumout::{BurnModule, ErrorKind};

use crate::{B, elements, numbers, turn};

#[derive(Module, Debug)]
struct Block<B: Backend> {
    linear: Linear<B>,
    norm: Option<BatchNorm<B>>,
    dropout: Dropout,
}

impl<B: Backend> Block<B> {
    fn new(has_norm: bool, dropped: f64) -> Self {
        Self {
            linear: LinearConfig::new(3, 3).init(&Default::default()),
            norm: has_norm.then(|| BatchNormConfig::new(3).init(&Default::default())),
            dropout: DropoutConfig::new(dropped).init(),
        }
    }

    fn forward(&self, x: Tensor<B, 2>) -> Tensor<B, 2> {
        let hidden = self.linear.forward(x).tanh();
        self.dropout.forward(self.norm.iter().fold(hidden, |hidden, norm| norm.forward(hidden)))
    }
}

fn network(block: Block<B>) -> BurnModule<B, Block<B>> {
    BurnModule::new(block, Block::forward, Block::forward)
}

fn regression(m: &Trace, network: &BurnModule<B, Block<B>>) {
    let rows = m.plate("rows", ..);
    let units = m.dim("units", 3);
    let x = m.input("x", (rows, units));
    let mean = m.deterministic("mean", network.call("net").input(x, units).output(units));
    rows.factor("fit", -(mean - m.input("y", (rows, units))).square().sum(units));
}

fn data() -> Data<'static> {
    Data::new().with("x", numbers(30, 1)).with("y", numbers(30, 2))
}

#[test]
fn batch_normalisation_trains_as_in_burn_alone() {
    let _turn = turn();
    let mut alone = Block::<B>::new(true, 0.0);
    // Burn draws the weights when they are first read, which a clone would do for itself.
    alone.valid();
    let network = network(alone.clone());
    let mut fit = Svi::new(|m: &Trace| regression(m, &network), ())
        .optimizer(Sgd::new(0.02))
        .build(&data())
        .unwrap();
    let tensor = |seed| {
        Tensor::<B, 1>::from_data(&numbers(30, seed)[..], &Default::default()).reshape([10, 3])
    };
    let mut optimizer = SgdConfig::new().init();
    for _ in 0..8 {
        let loss = (alone.forward(tensor(1)) - tensor(2)).square().sum();
        assert_relative_eq!(fit.step().unwrap(), elements(loss.clone())[0], max_relative = 1e-4);
        let gradients = GradientsParams::from_grads(loss.backward(), &alone);
        alone = optimizer.step(0.02, alone, gradients);
        // Neither a query nor a loss may move the statistics.
        fit.posterior().mean("mean").unwrap();
        fit.loss().unwrap();
    }
    let expected = elements(alone.valid().forward(tensor(1).inner()));
    assert_relative_eq!(fit.posterior().mean("mean").unwrap()[..], expected[..], epsilon = 1e-4);
    let handed_back = fit.module("net", &network).unwrap().valid();
    assert_relative_eq!(
        elements(handed_back.forward(tensor(1).inner()))[..],
        expected[..],
        epsilon = 1e-4
    );
    // One new row has no statistics of its own.
    let row = Data::new().with("x", numbers(30, 1)[..3].to_vec()).with("y", [0.0; 3]);
    assert_relative_eq!(
        fit.posterior().predict("rows", &row).unwrap().mean("mean").unwrap()[..],
        expected[..3],
        epsilon = 1e-4
    );
}

#[test]
fn dropout_follows_the_seed_and_leaves_queries_alone() {
    let _turn = turn();
    let block = Block::<B>::new(false, 0.5);
    let x = Tensor::<B, 1>::from_data(&numbers(30, 1)[..], &Default::default()).reshape([10, 3]);
    let expected = elements(block.valid().forward(x.inner()));
    let network = network(block);
    let build = |seed| {
        Svi::new(|m: &Trace| regression(m, &network), ())
            .optimizer(Sgd::new(0.0))
            .seed(seed)
            .build(&data())
            .unwrap()
    };
    let losses = |mut fit: Fit| [(); 2].map(|()| fit.step().unwrap());
    let [first, second] = losses(build(1));
    assert_ne!(first, second);
    assert_eq!(losses(build(1)), [first, second]);
    assert_ne!(losses(build(2))[0], first);
    assert_relative_eq!(build(1).value("mean").unwrap()[..], expected[..], epsilon = 1e-6);
    assert_relative_eq!(
        build(1).posterior().mean("mean").unwrap()[..],
        expected[..],
        epsilon = 1e-6
    );
}

/// There the module runs again for its gradients, and must drop the same units.
#[test]
fn dropout_in_a_scan_has_the_gradient_of_its_own_loss() {
    let _turn = turn();
    let network = network(Block::new(false, 0.3));
    let model = |m: &Trace| {
        let rows = m.plate("rows", 2);
        let time = rows.plate("time", 5);
        let units = m.dim("units", 3);
        let x = m.input("x", (rows, time, units));
        let start = Value::from(0.0).broadcast(units);
        let state =
            time.scan(start, |state| network.call("net").input(state + x, units).output(units));
        time.factor("fit", -state.square().sum(units));
    };
    let mut fit = Svi::new(model, ()).build(&Data::new().with("x", numbers(30, 1))).unwrap();
    let slopes = fit.loss_and_gradients().unwrap().gradient("net.linear.bias").unwrap().to_vec();
    let bias = fit.value("net.linear.bias").unwrap().to_vec();
    let [above, below] = [0.003, -0.003].map(|shift| {
        fit.set("net.linear.bias", [bias[0] + shift, bias[1], bias[2]]).unwrap();
        fit.loss().unwrap()
    });
    assert_relative_eq!(slopes[0], (above - below) / 0.006, max_relative = 1e-2);
}

#[test]
fn a_sampler_refuses_a_gradient_that_burn_cannot_take() {
    let _turn = turn();
    for block in [Block::new(true, 0.0), Block::new(false, 0.5)] {
        let network = network(block);
        let model = |m: &Trace| {
            let units = m.dim("units", 3);
            let code = m.sample("code", Normal::new(0.0, 1.0).over(units));
            m.factor(
                "fit",
                -network.call("net").input(code, units).output(units).square().sum(units),
            );
        };
        let error = Nuts::new(model).run(&Data::new()).unwrap_err();
        assert_eq!((error.kind(), error.site()), (ErrorKind::External, Some("net")), "{error}");
        assert!(error.to_string().contains("evaluation mode"), "{error}");
    }
}

#[test]
fn padding_and_missing_rows_count_in_no_statistic() {
    let _turn = turn();
    let norm: BatchNorm<B> = BatchNormConfig::new(1).init(&Default::default());
    let network = BurnModule::new(norm, BatchNorm::forward::<2>, BatchNorm::forward::<2>);
    let model = |m: &Trace| {
        let rows = m.plate("rows", 2);
        let time = rows.plate("time", 3).lengths(rows.constant([2, 2]));
        let unit = m.dim("unit", 1);
        let x = m.input("x", (rows, time));
        let state = time.scan(Value::from(0.0), |_| {
            network.call("norm").input(x.broadcast(unit), unit).output(())
        });
        time.mask(m.present("x", (rows, time))).factor("fit", state.square());
    };
    let data = Data::new().with("x", [[40.0, 45.0, 0.0], [60.0, 55.0, 0.0]]);
    let mut fit = Svi::new(model, ()).build(&data).unwrap();
    fit.step().unwrap();
    fit.set_data(&Data::new().with("x", [f64::NAN; 6])).unwrap();
    fit.step().unwrap();
    assert_relative_eq!(fit.value("norm.running_mean").unwrap()[0], 5.0, max_relative = 1e-5);
}
