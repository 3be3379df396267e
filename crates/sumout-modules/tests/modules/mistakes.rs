//! A module that does not fit its place is an error there.

use burn::backend::NdArray;
use burn::prelude::{Backend, Tensor};
use burn::tensor::activation::softmax;
use sumout::prelude::*;
use sumout::{BurnModule, Error, ErrorKind, Expression};

use crate::{B, Net, net, numbers, turn};

fn error_of(apply: impl Fn(&Trace, Value, Dim) -> Value) -> Error {
    let model = |m: &Trace| {
        let rows = m.plate("rows", 4);
        let inputs = m.dim("inputs", 3);
        rows.factor("fit", apply(m, m.input("x", (rows, inputs)), inputs));
    };
    let fit = Svi::new(model, ()).build(&Data::new().with("x", numbers(12, 1)));
    let error = fit.and_then(|mut fit| fit.step()).unwrap_err();
    assert_eq!(error.site(), Some("net"), "{error}");
    assert_eq!(error.location().unwrap().file(), file!());
    error
}

#[test]
fn wrong_ranks_counts_and_shapes_are_named() {
    let _turn = turn();
    let network = net(3, 2);
    let error = error_of(|_, x, _| network.call("net").input(x, ()).output(()));
    assert!(error.to_string().contains("ranks [2], but these inputs have [1]"), "{error}");
    let error = error_of(|_, x, inputs| network.call("net").input(x, inputs).outputs([(), ()])[0]);
    assert!(error.to_string().contains("has 1 outputs, not 2"), "{error}");
    let error = error_of(|_, x, inputs| network.call("net").input(x, inputs).output(()));
    assert!(error.to_string().contains("the shape [4, 2], but"), "{error}");
}

#[test]
fn a_panic_in_burn_is_an_error() {
    let _turn = turn();
    let network = net(7, 1);
    let error = error_of(|_, x, inputs| network.call("net").input(x, inputs).output(()));
    assert_eq!(error.kind(), ErrorKind::External);
    assert!(error.to_string().contains("panicked"), "{error}");
}

#[test]
fn two_modules_cannot_share_a_name() {
    let _turn = turn();
    let [first, second] = [net(3, 1), net(3, 1)];
    let error = error_of(|_, x, inputs| {
        let [a, b] = [&first, &second].map(|own| own.call("net").input(x, inputs).output(()));
        a + b
    });
    assert_eq!(error.kind(), ErrorKind::RepeatedName);
}

#[test]
fn a_module_that_mixes_its_rows_is_refused() {
    type Mix<K> = fn(Tensor<K, 2>) -> Tensor<K, 2>;
    fn mixes<K: Backend>() -> [Mix<K>; 3] {
        [|y| softmax(y, 0), |y| y.clone() - y.mean_dim(0), |y| y.cumsum(0)]
    }
    let _turn = turn();
    for (train, evaluate) in mixes::<B>().into_iter().zip(mixes::<NdArray>()) {
        let network = BurnModule::new(
            Net::<B>::new(3, 1),
            move |net: &Net<B>, x| train(net.forward(x)),
            move |net: &Net<NdArray>, x| evaluate(net.forward(x)),
        );
        let apply = |_: &Trace, x, inputs| network.call("net").input(x, inputs).output(());
        let error = error_of(apply);
        assert!(error.to_string().contains("depends on the other rows"), "{error}");

        let outputs = Expression::new(|m| {
            let inputs = m.dim("inputs", 3);
            apply(m, m.input("x", (m.dim("rows", ..), inputs)), inputs)
        });
        let error = outputs.evaluate(&Data::new().with("x", numbers(900, 1))).unwrap_err();
        assert!(error.to_string().contains("depends on the other rows"), "{error}");
    }
}

#[test]
fn noise_is_not_taken_for_mixing() {
    fn noisy<K: Backend>(net: &Net<K>, x: Tensor<K, 2>) -> Tensor<K, 2> {
        let y = net.forward(x);
        y.random_like(burn::tensor::Distribution::Default) + y
    }
    let _turn = turn();
    let network = BurnModule::new(Net::<B>::new(3, 1), noisy, noisy);
    let model = |m: &Trace| {
        let rows = m.plate("rows", 4);
        let inputs = m.dim("inputs", 3);
        let y = network.call("net").input(m.input("x", (rows, inputs)), inputs).output(());
        rows.factor("fit", -y.square());
    };
    let mut fit = Svi::new(model, ()).build(&Data::new().with("x", numbers(12, 1))).unwrap();
    assert!(fit.run(5).unwrap().is_finite());
}
