//! A module that does not fit its place is an error there.

use sumout::prelude::*;
use sumout::{Error, ErrorKind};

use crate::{net, numbers, turn};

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
