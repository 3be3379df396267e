//! A design applies to new data just what it learnt from the training data.

use approx::assert_abs_diff_eq;
use sumout::ErrorKind;
use sumout::prelude::*;
use sumout_data::{Design, Term};

fn on(design: &Design, data: Data) -> Vec<f64> {
    design.matrix(&data).unwrap().to_vec()
}

#[test]
fn new_rows_get_the_means_and_the_labels_of_the_training_data() {
    let training = Data::new()
        .with("x", [1.0, f64::NAN, 3.0, 5.0])
        .with("kind", Column::of_labels(["c", "a", "b", "c"]));
    let [x, kind] = [Term::standardized("x"), Term::indicators("kind", "a")];
    let design = Design::learn([kind.clone(), x * kind, Term::number("x")], &training).unwrap();
    assert_eq!(design.names(), ["kind=b", "kind=c", "x:kind=b", "x:kind=c", "x"]);
    assert_eq!(design.standardization("x").unwrap(), [3.0, 2.0]);
    let new = Data::new().with("x", [9.0, 7.0]).with("kind", Column::of_labels(["b", "a"]));
    assert_eq!(on(&design, new), [1.0, 0.0, 3.0, 0.0, 9.0, 0.0, 0.0, 0.0, 0.0, 7.0]);
    let gaps = on(&design, training).into_iter().skip(5).take(5).map(f64::is_nan);
    assert_eq!(Vec::from_iter(gaps), [false, false, true, true, true]);

    let unseen = Data::new().with("x", [1, 1]).with("kind", Column::of_labels(["a", "B"]));
    let error = design.matrix(&unseen).unwrap_err();
    assert_eq!((error.site(), error.row()[0].1), (Some("kind"), 1), "{error}");
}

/// The values are those of SciPy's `BSpline`, with its tangents beyond the ends.
#[test]
fn splines_keep_their_knots() {
    let training = Data::new().with("x", [22, 0, 1, 2, 4, 7, 11, 16]);
    let design = Design::learn([Term::spline("x", 5)], &training).unwrap();
    let expected = [
        [0.436_848_280_971, 0.026_554_350_543, 0.000_220_415_361, 0.0, 0.0],
        [0.278_183_568_314, 0.615_531_911_608, 0.105_378_569_112, 0.000_905_950_965, 0.0],
        [0.0, 0.065_385_918_834, 0.360_070_879_353, 0.493_679_284_572, 0.080_863_917_241],
        [-2.25, 0.0, 0.0, 0.0, 0.0],
        [0.0, 0.0, 0.0, 0.0, 1.0],
        [0.0, 0.0, 0.0, -0.729_729_729_730, 1.729_729_729_730],
    ];
    let actual = on(&design, Data::new().with("x", [0.5, 4.0, 15.0, -2.0, 22.0, 25.0]));
    assert_abs_diff_eq!(actual[..], expected.concat()[..], epsilon = 1e-11);
}

#[test]
fn waves_keep_their_phase_far_from_zero() {
    let data = Data::new().with("t", [7e12 + 1.75]);
    let design = Design::learn([Term::fourier("t", 7.0, 2)], &data).unwrap();
    assert_abs_diff_eq!(on(&design, data)[..], [1.0, 0.0, 0.0, -1.0][..], epsilon = 1e-12);

    let quarters = Data::new().with("t", [1]);
    let design = Design::learn([Term::fourier("t", 4.0, 2)], &quarters).unwrap();
    assert_eq!(design.names(), ["t.sin1(4)", "t.cos1(4)", "t.cos2(4)"]);
    assert_abs_diff_eq!(on(&design, quarters)[..], [1.0, 0.0, -1.0][..], epsilon = 1e-12);
}

#[test]
fn what_cannot_be_learnt_names_its_column() {
    use ErrorKind::*;
    let data = Data::new()
        .with("flat", [2.0; 4])
        .with("tied", [0, 0, 0, 1])
        .with("short", [1, 2])
        .with("kind", Column::of_labels(["a", "b", "a", "a"]));
    for (term, kind, column) in [
        (Term::standardized("flat"), InvalidInput, "flat"),
        (Term::standardized("kind"), InvalidInput, "kind"),
        (Term::number("lacking"), UnknownName, "lacking"),
        (Term::indicators("tied", "0"), InvalidInput, "tied"),
        (Term::indicators("kind", "A"), UnknownName, "kind"),
        (Term::spline("tied", 2), InvalidSetting, "tied"),
        (Term::spline("tied", 5), InvalidSetting, "tied"),
        (Term::fourier("tied", 0.0, 1), InvalidSetting, "tied"),
        (Term::number("tied") * Term::number("short"), InvalidInput, "short"),
    ] {
        let error = Design::learn([term], &data).and_then(|own| own.matrix(&data)).unwrap_err();
        assert_eq!((error.kind(), error.site()), (kind, Some(column)), "{error}");
    }
    let twice = [Term::number("tied"), Term::standardized("tied")];
    assert_eq!(Design::learn(twice, &data).unwrap_err().kind(), RepeatedName);
}
