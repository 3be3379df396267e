//! The example whose operation is an adaptive solver of differential equations.

#[path = "../../examples/lotka_volterra/model.rs"]
mod example;

use sumout::prelude::*;
use sumout::{Expression, External};

use self::example::{Populations, model};
use crate::posteriors::lotka_volterra_by;

#[test]
fn the_solver_has_the_right_gradient() {
    let _turn = sumout_testing::allocator::exclusive();
    let path = Expression::new(|m| {
        let [rates, species, years] = ["rates", "species", "years"].map(|name| m.dim(name, ..));
        let inputs = [m.input("rates", rates), m.input("start", species), m.input("ts", years)];
        Populations { rates, species, years }.apply("populations", inputs)[0]
    });
    let data = Data::new()
        .with("rates", [0.55, 0.028, 0.8, 0.024])
        .with("start", [3.5, 1.8])
        .with("ts", [1.0, 2.5, 12.0]);
    path.check_gradients(&data, ["rates", "start"]).unwrap();
}

#[test]
#[ignore = "needs ../shared"]
fn lotka_volterra() {
    let _turn = sumout_testing::allocator::exclusive();
    let case = lotka_volterra_by(model);
    let summary = Nuts::new(&case.model).draws(1000).run(&case.data).unwrap().summary().unwrap();
    let errors = case.errors(&summary);
    println!("{errors:.3?}; {} divergences", summary.divergences);
    assert!(errors.mean <= 0.1 && errors.sd <= 0.1, "{errors:?}\n{summary}");
    assert!(summary.rows.iter().all(|row| row.r_hat < 1.01), "{summary}");
}
