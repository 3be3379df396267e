//! Declarations that would be lost or misread.

use approx::assert_relative_eq;
use sumout::nn::{Embedding, Linear};
use sumout::prelude::*;
use sumout::{Density, ErrorKind, WarningKind};

use super::{fit, ln_normal, warnings};

/// The error of a model that runs `part` on another thread.
fn from_another_thread(part: fn(&Trace, Plate, Value)) -> sumout::Error {
    let model = |m: &Trace| {
        let rows = m.plate("rows", 2);
        let mean = m.sample("mean", Normal::new(0.0, 1.0));
        std::thread::scope(|threads| _ = threads.spawn(|| part(m, rows, mean)));
    };
    let error = fit(model, AutoDelta::new(), &Data::new()).unwrap_err();
    assert!(error.to_string().contains("on another thread"), "{error}");
    assert_eq!(error.location().unwrap().file(), file!());
    error
}

#[test]
fn m4_an_observation_on_another_thread_is_an_error() {
    let error =
        from_another_thread(|_, rows, mean| _ = rows.observe("y", Normal::new(mean, 1.0), 3.0));
    assert_eq!((error.kind(), error.site()), (ErrorKind::InvalidValue, Some("y")));
}

#[test]
fn m4_so_is_any_other_declaration() {
    from_another_thread(|m, _, _| m.factor("penalty", 1.0));
    from_another_thread(|m, _, _| _ = m.sample("z", Bernoulli::new(0.5)));
    from_another_thread(|m, _, mean| _ = m.deterministic("twice", 2.0 * mean));
    from_another_thread(|m, rows, _| _ = m.param("w", rows, 0.0));
    from_another_thread(|m, _, _| m.plate("inner", 3).mask(true).factor("penalty", 1.0));
}

fn layer_beside_a_site(m: &Trace) {
    let inputs = m.dim("inputs", 1);
    m.sample("net.weight", Normal::new(0.0, 1.0).over(inputs));
    let mean = Linear::new("net", inputs, ()).without_bias().apply(m.constant(inputs, [1.0]));
    m.observe("y", Normal::new(mean, 1.0), 3.0);
}

#[test]
fn m5_a_prior_that_misses_its_layer_is_an_error() {
    let by_guide = fit(layer_beside_a_site, AutoNormal::new(), &Data::new()).unwrap_err();
    let by_sampler = Density::new(layer_beside_a_site).build(&Data::new()).unwrap_err();
    for error in [by_guide, by_sampler] {
        assert_eq!((error.kind(), error.site()), (ErrorKind::RepeatedName, Some("net.weight")));
    }
    // A point estimate is the layer's own parameter, so there the prior applies.
    let mut point = fit(layer_beside_a_site, AutoDelta::new(), &Data::new()).unwrap();
    point.set("net.weight", 1.0).unwrap();
    let expected = ln_normal(1.0, 0.0, 1.0) + ln_normal(3.0, 1.0, 1.0);
    assert_relative_eq!(point.loss().unwrap(), -expected, max_relative = 1e-12);
}

#[test]
fn m5_the_same_for_a_site_after_an_embedding_and_a_warning_for_a_param() {
    let model = |m: &Trace| {
        let words = m.dim("words", 3);
        m.factor("use", Embedding::new("table", words, ()).apply(words.index(1)));
        m.sample("table.weight", Normal::new(0.0, 1.0).over(words));
    };
    assert_eq!(
        fit(model, AutoNormal::new(), &Data::new()).unwrap_err().site(),
        Some("table.weight")
    );

    let model = |m: &Trace| {
        let slope = m.param("slope", (), 0.0);
        m.sample("slope", Normal::new(0.0, 1.0));
        m.observe("y", Normal::new(slope, 1.0), 3.0);
    };
    let found = fit(model, AutoNormal::new(), &Data::new()).unwrap();
    assert_eq!(warnings(&found), [(WarningKind::Ambiguous, "slope")]);
}

#[test]
fn m6_numbers_above_the_diagonal_earn_a_warning() {
    let model = |m: &Trace| {
        let rows = m.dim("rows", 2);
        let columns = rows.alias("columns");
        let factor = m.input("factor", (rows, columns));
        m.observe("y", MultivariateNormal::new(0.0, factor, rows, columns), 1.0);
    };
    let with = |factor: [[f64; 2]; 2]| fit(model, (), &Data::new().with("factor", factor)).unwrap();
    assert_eq!(warnings(&with([[1.0, 0.8], [0.0, 0.6]])), [(WarningKind::Ignored, "y")]);
    assert_eq!(warnings(&with([[1.0, 0.8], [0.8, 1.0]])), [(WarningKind::Ignored, "y")]);
    assert_eq!(warnings(&with([[1.0, 0.0], [0.8, 0.6]])), []);
}

#[test]
fn m6_so_does_a_kernel_of_a_latent_that_is_not_factorised() {
    let process = |is_factorised: bool| {
        let model = |m: &Trace| {
            let rows = m.dim("rows", 3);
            let columns = rows.alias("columns");
            let length = m.sample("length", LogNormal::new(0.0, 1.0));
            let kernel = (-(rows.positions() - columns.positions()).abs() / length).exp();
            let factor = if is_factorised { kernel.cholesky(rows, columns) } else { kernel };
            m.sample("f", MultivariateNormal::new(0.0, factor, rows, columns));
        };
        fit(model, AutoNormal::new(), &Data::new()).unwrap()
    };
    assert_eq!(warnings(&process(false)), [(WarningKind::Ignored, "f")]);
    assert_eq!(warnings(&process(true)), []);
}

#[test]
fn m11_the_error_names_the_pixel_at_fault() {
    let model = |m: &Trace| {
        let images = m.plate("images", 2);
        let pixels = m.dim("pixels", 3);
        images.observe("x", Bernoulli::new(0.5).over(pixels), m.input("x", (images, pixels)));
    };
    let data = Data::new().with("x", [[0.0, 1.0, 1.0], [0.0, 1.0, 0.25]]);
    let error = fit(model, (), &data).unwrap_err();
    assert_eq!(error.row(), [("images".into(), 1), ("pixels".into(), 2)]);
    assert!(error.to_string().contains("the observation is 0.25"), "{error}");
}

#[test]
fn m11_and_the_count_or_the_cutpoint() {
    let tallies = |m: &Trace| {
        let kinds = m.dim("kinds", 3);
        m.observe("n", Multinomial::new(4.0, 1.0, kinds), m.input("n", kinds));
    };
    let error = fit(tallies, (), &Data::new().with("n", [2, 3, -1])).unwrap_err();
    assert_eq!(error.row(), [("kinds".into(), 2)]);
    fit(tallies, (), &Data::new().with("n", [2, 3, 1])).unwrap_err();

    let grades = |m: &Trace| {
        let cuts = m.dim("cuts", 3);
        let grade = OrderedLogistic::new(0.0, m.input("cuts", cuts), cuts, m.dim("grades", 4));
        m.observe("grade", grade, 1.0);
    };
    let error = fit(grades, (), &Data::new().with("cuts", [0.0, 2.0, 1.0])).unwrap_err();
    assert_eq!(error.row(), [("cuts".into(), 2)]);
}
