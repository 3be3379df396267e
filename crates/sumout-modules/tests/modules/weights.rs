//! A module's weights are parameters like any other.

use approx::assert_relative_eq;
use burn::module::Module;
use burn::nn::{Embedding, EmbeddingConfig};
use burn::prelude::{Backend, Int, Tensor};
use sumout::BurnModule;
use sumout::prelude::*;

use crate::{B, Net, elements, net, numbers, turn};

fn regression(m: &Trace, network: &BurnModule<B, Net<B>>) {
    let rows = m.plate("rows", ..);
    let inputs = m.dim("inputs", 5);
    let mean = network.call("net").input(m.input("x", (rows, inputs)), inputs).output(inputs);
    rows.observe(
        "y",
        Normal::new(m.deterministic("mean", mean), 1.0).over(inputs),
        m.input("y", (rows, inputs)),
    );
}

fn data() -> Data<'static> {
    Data::new().with("x", numbers(40, 1)).with("y", numbers(40, 2))
}

#[test]
fn they_are_frozen_by_name_and_handed_back() {
    let _turn = turn();
    let module = Net::<B>::new(5, 5);
    let [first, second] = [&module.first, &module.second].map(|layer| elements(layer.weight.val()));
    let network = BurnModule::new(module, Net::forward, Net::forward);
    let svi = Svi::new(|m: &Trace| regression(m, &network), ());
    let mut fit = svi.freeze("net.first").build(&data()).unwrap();
    fit.run(20).unwrap();
    let trained = fit.module("net", &network).unwrap();
    assert_eq!(elements(trained.first.weight.val()), first);
    assert_ne!(elements(trained.second.weight.val()), second);
    assert!(trained.first.weight.is_require_grad());
    let x = Tensor::<B, 1>::from_data(&numbers(40, 1)[..], &Default::default()).reshape([8, 5]);
    assert_relative_eq!(
        elements(trained.forward(x))[..],
        fit.value("mean").unwrap()[..],
        epsilon = 1e-6
    );
}

#[test]
fn a_checkpoint_resumes_with_a_module_that_was_made_afresh() {
    let _turn = turn();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("fit.safetensors");
    let [old, new] = [net(5, 5), net(5, 5)];
    let mut fit = Svi::new(|m: &Trace| regression(m, &old), ()).build(&data()).unwrap();
    fit.run(5).unwrap();
    fit.save(&path).unwrap();
    let mut resumed = Svi::new(|m: &Trace| regression(m, &new), ()).resume(&path, &data()).unwrap();
    assert_eq!(resumed.run(5).unwrap(), fit.run(5).unwrap());
    assert!(resumed.warnings().is_empty(), "{:?}", resumed.warnings());
    assert_eq!(resumed.posterior().mean("mean").unwrap(), fit.posterior().mean("mean").unwrap());
}

#[test]
fn tied_weights_are_one_parameter_and_fixed_ones_none() {
    let _turn = turn();
    let mut module = Net::<B>::new(5, 5);
    module.second.weight = module.first.weight.clone();
    module.second.bias = module.second.bias.no_grad();
    let network = BurnModule::new(module, Net::forward, Net::forward);
    let mut fit = Svi::new(|m: &Trace| regression(m, &network), ()).build(&data()).unwrap();
    assert_eq!(fit.parameters().collect::<Vec<_>>(), ["net.first.weight", "net.first.bias"]);

    let slope = fit.loss_and_gradients().unwrap().gradient("net.first.weight").unwrap()[7];
    let weights = fit.value("net.first.weight").unwrap().to_vec();
    let [above, below] = [0.01, -0.01].map(|shift| {
        let mut moved = weights.clone();
        moved[7] += shift;
        fit.set("net.first.weight", moved).unwrap();
        fit.loss().unwrap()
    });
    assert_relative_eq!(slope, (above - below) / 0.02, max_relative = 1e-2);
}

#[test]
fn a_prior_makes_them_sites() {
    let _turn = turn();
    let network = net(5, 5);
    let model = |m: &Trace| {
        m.prior("net.second", Normal::new(0.0, 1.0));
        regression(m, &network);
    };
    let mut fit = Svi::new(model, AutoNormal::new()).particles(2).build(&data()).unwrap();
    let first_loss = fit.loss().unwrap();
    assert!(fit.run(300).unwrap() < first_loss);
    assert!(fit.value("net.second.weight.scale").unwrap().iter().all(|&scale| scale > 0.15));
    let handed_back = elements(fit.module("net", &network).unwrap().second.weight.val());
    assert_relative_eq!(
        handed_back[..],
        fit.value("net.second.weight.loc").unwrap()[..],
        epsilon = 1e-6
    );
}

#[test]
fn an_embedding_takes_indices_and_converges_by_itself() {
    fn look_up<K: Backend>(table: &Embedding<K>, words: Tensor<K, 1, Int>) -> Tensor<K, 3> {
        table.forward(words.unsqueeze_dim(1))
    }
    let _turn = turn();
    let table: Embedding<B> = EmbeddingConfig::new(3, 1).init(&Default::default());
    let network = BurnModule::new(table, look_up, look_up);
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let mean =
            network.call("table").input(m.indices("word", rows, m.dim("words", 3)), ()).output(());
        rows.observe("y", Normal::new(mean, 1.0), m.input("y", rows));
    };
    let data = Data::new().with("word", [0, 1, 2, 1]).with("y", [1.0, -2.0, 0.5, 0.0]);
    let mut fit = Svi::new(model, ()).fit(&data).unwrap();
    assert_relative_eq!(fit.value("table.weight").unwrap()[..], [1.0, -1.0, 0.5], epsilon = 0.02);
}
