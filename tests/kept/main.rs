//! Draws kept in memory, as summaries and on disk.

mod arviz;
#[path = "../common/mod.rs"]
mod common;
mod csv;

use std::path::Path;

use approx::assert_relative_eq;
use sumout::prelude::*;
use sumout::{Density, Draws, ErrorKind};

fn model(m: &Trace) {
    let groups = m.plate("groups", 3);
    let rows = m.plate("rows", ..);
    let b = groups.sample("b", Normal::new(m.param("centre", (), 1.0), 1.0));
    let total = m.deterministic("total", b.sum(groups));
    let z = rows.sample("z", Bernoulli::new(0.5));
    rows.observe("y", Normal::new(total + z, 1.0), m.input("y", rows));
}

fn data() -> Data<'static> {
    Data::new().with("y", [0.5, -1.0])
}

fn fitted() -> Fit {
    let mut fit = Svi::new(model, AutoNormal::new()).build(&data()).unwrap();
    fit.run(50).unwrap();
    fit
}

#[test]
fn every_place_keeps_the_same_draws() {
    let mut fit = fitted();
    let folder = tempfile::tempdir().unwrap();
    let mut posterior = fit.posterior().with_draws(2500);
    let [memory, disk, summaries] =
        [Keep::in_memory(), Keep::on_disk(folder.path()), Keep::summaries()]
            .map(|keep| posterior.keep(&keep).unwrap());
    let reopened = Draws::open(folder.path()).unwrap();
    assert_eq!(memory.names().collect::<Vec<_>>(), ["b", "total"]);
    for kept in [&memory, &disk, &reopened] {
        assert_eq!(*kept.get("b").unwrap(), *posterior.draws("b").unwrap());
        assert_eq!(kept.summary().unwrap().to_string(), memory.summary().unwrap().to_string());
        // The model's own parameter comes along.
        let mut replayed = kept.posterior(model, &data()).unwrap();
        assert_relative_eq!(
            replayed.sites().unwrap().sites[0].log_density,
            posterior.sites().unwrap().sites[0].log_density,
            epsilon = 1e-6,
            max_relative = 9e-7
        );
        assert_relative_eq!(
            replayed.marginals("z").unwrap()[..],
            posterior.marginals("z").unwrap()[..],
            epsilon = 1e-6,
            max_relative = 9e-7
        );
        assert_relative_eq!(
            replayed.waic("y").unwrap().pointwise[..],
            posterior.waic("y").unwrap().pointwise[..],
            epsilon = 1e-6,
            max_relative = 9e-7
        );
        assert_eq!(replayed.most_likely("z").unwrap(), posterior.most_likely("z").unwrap());
    }
    for (running, full) in
        summaries.summary().unwrap().rows.iter().zip(memory.summary().unwrap().rows)
    {
        assert_relative_eq!(
            [running.mean, running.sd][..],
            [full.mean, full.sd][..],
            epsilon = 1e-12,
            max_relative = 9e-13
        );
        assert!(running.ess_bulk.is_nan(), "an effective sample size needs the draws");
    }
    assert!(summaries.get("b").unwrap_err().to_string().contains("only summaries were kept"));
    let unseen = memory.posterior(model, &Data::new().size("rows", 7)).unwrap();
    assert_eq!(unseen.with_draws(10).predictive("y").unwrap().len(), 70);
}

#[test]
fn chosen_sites_alone_are_kept() {
    let mut fit = fitted();
    let draws = fit.posterior().keep(&Keep::in_memory().sites(["z", "y"])).unwrap();
    assert_eq!(*draws.get("z").unwrap(), *fit.posterior().draws("z").unwrap());
    assert_eq!(*draws.get("y").unwrap(), *fit.posterior().predictive("y").unwrap());
    assert_eq!(draws.posterior(model, &data()).unwrap_err().site(), Some("b"));
    assert_eq!(
        fit.posterior().keep(&Keep::in_memory().sites(["c"])).unwrap_err().kind(),
        ErrorKind::UnknownName
    );
    assert_eq!(
        fit.posterior().with_draws(usize::MAX).keep(&Keep::in_memory()).unwrap_err().kind(),
        ErrorKind::TooLarge
    );
}

fn write_known(folder: &Path) -> sumout::Result<Draws> {
    Density::new(model)
        .keep(Keep::on_disk(folder))
        .build(&data())?
        .draws(&[[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], [0.5; 6]])
}

#[test]
fn a_store_of_version_1_opens() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kept/version-1.zarr");

    let draws = Draws::open(folder).unwrap();
    assert_eq!(*draws.get("total").unwrap(), [6.0, 15.0, 1.5, 1.5]);
    assert_eq!(
        draws.get("b").unwrap().dims(),
        [("chains".into(), 2), ("draws".into(), 2), ("groups".into(), 3)]
    );
    assert!(draws.posterior(model, &data()).is_ok());
}

#[test]
fn a_store_of_version_2_opens() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kept/version-2.zarr");
    let labels = ["a", "b", "c"].map(|letter| letter.repeat(1400));
    let draws = Draws::open(folder).unwrap();
    assert_eq!(*draws.get("total").unwrap(), [6.0, 15.0]);
    assert_eq!(draws.labels("groups").unwrap(), labels);
    assert!(draws.posterior(model, &data()).is_ok());
}

#[test]
fn a_store_of_version_3_opens() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kept/version-3.zarr");
    let draws = Draws::open(folder).unwrap();
    assert_eq!(*draws.get("total").unwrap(), [6.0, 15.0, 1.5, 1.5]);
    assert_eq!(draws.labels("groups").unwrap(), ["a", "b", "c"]);
    assert!(draws.posterior(model, &data()).is_ok());
}

#[test]
fn a_store_is_never_overwritten_and_damage_is_named() {
    let folder = tempfile::tempdir().unwrap();
    write_known(folder.path()).unwrap();
    assert!(write_known(folder.path()).unwrap_err().to_string().contains("not empty"));

    let index = folder.path().join(".zmetadata");
    let refusal = || Draws::open(folder.path()).unwrap_err().to_string();
    let text = std::fs::read_to_string(&index).unwrap();
    for (from, to, cause) in [
        (r#"version\":3"#, r#"version\":4"#, "update sumout"),
        (r#"chunk\":2"#, r#"chunk\":0"#, "damaged"),
        (r#"draws\":2"#, r#"draws\":99999999999"#, "missing"),
        ("{", "", "damaged"),
    ] {
        std::fs::write(&index, text.replace(from, to)).unwrap();
        assert!(refusal().contains(cause), "{}", refusal());
    }
    std::fs::write(&index, text).unwrap();
    std::fs::write(folder.path().join("posterior/b/1.0.0"), [0; 9]).unwrap();
    assert!(refusal().contains("cut short"));

    let escaping = |m: &Trace| _ = m.sample("../x", Normal::new(0.0, 1.0));
    let mut density = Density::new(escaping)
        .keep(Keep::on_disk(folder.path().join("new")))
        .build(&Data::new())
        .unwrap();
    assert!(density.draws(&[[0.0]]).unwrap_err().to_string().contains("`../x` cannot be stored"));
}
