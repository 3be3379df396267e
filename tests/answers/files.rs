//! Saving, resuming and failing, within the budget. `tests/address_limit.rs` measures the memory.

use std::fs;
use std::path::{Path, PathBuf};

use approx::assert_relative_eq;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use sumout::prelude::*;
use sumout::{Draws, ErrorKind, Guide, Result};
use tempfile::{TempDir, tempdir};

use crate::common::{gmm, two_clusters};

/// A file's path, and the folder that lasts as long as it is needed.
fn new_file() -> (TempDir, PathBuf) {
    let folder = tempdir().unwrap();
    let file = folder.path().join("fit");
    (folder, file)
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<String> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// All the state of `fit`: its parameters, moments, steps, rate, seed and KL weight.
fn checkpoint_of(fit: &Fit) -> Vec<u8> {
    let (_folder, file) = new_file();
    fit.save(&file).unwrap();
    fs::read(file).unwrap()
}

/// Requires that `call` fails, and that the fit then goes on as a twin that never made it.
fn assert_fails_without_trace<T: std::fmt::Debug>(
    build: impl Fn() -> Fit,
    call: impl FnOnce(&mut Fit) -> Result<T>,
    kind: ErrorKind,
) {
    let [mut fit, mut twin] = [(); 2].map(|()| {
        let mut fit = build();
        fit.set_learning_rate(0.03).unwrap();
        fit.set_kl_weight(0.5).unwrap();
        fit.run(5).unwrap();
        fit
    });
    assert_eq!(call(&mut fit).unwrap_err().kind(), kind);
    assert!(checkpoint_of(&fit) == checkpoint_of(&twin));
    assert_eq!(fit.run(3).unwrap(), twin.run(3).unwrap());
}

fn mixture() -> Fit {
    Svi::new(gmm, AutoNormal::new()).build(&Data::new().with("x", two_clusters(20))).unwrap()
}

const WIDE: usize = 40_000;

/// A fit with nothing to spare, whose copies are too large to wait in memory.
fn wide_fit_at_its_budget() -> Fit {
    let model = |m: &Trace| {
        let rows = m.plate("rows", WIDE);
        let centre = m.param("centre", rows, rows.positions() / WIDE as f64);
        let spread = m.param_in("spread", rows, 2.0, Constraint::Positive);
        rows.observe("y", Normal::new(m.sample("shift", Normal::new(0.0, 1.0)), spread), centre);
    };
    let svi = Svi::new(model, AutoNormal::new());
    let peak = svi.forecast(&Data::new()).unwrap().peak_bytes;
    svi.memory_budget(peak).build(&Data::new()).unwrap()
}

#[test]
fn r3_best_of_whose_closure_fails_leaves_the_fit_as_it_was() {
    for build in [mixture, wide_fit_at_its_budget] {
        let mut starts = 0;
        let fails_at_the_third_start = |fit: &mut Fit, _| {
            starts += 1;
            fit.set_kl_weight(0.1)?;
            fit.run(2)?;
            if starts == 3 { fit.set("misspelt", 1.0) } else { Ok(()) }
        };
        let call = |fit: &mut Fit| fit.best_of(5, fails_at_the_third_start);
        assert_fails_without_trace(build, call, ErrorKind::UnknownName);
    }
}

#[test]
fn r3_best_of_without_a_finite_start_leaves_the_fit_as_it_was() {
    let call = |fit: &mut Fit| fit.best_of(2, |fit, _| fit.set("centre", 1e30));
    assert_fails_without_trace(wide_fit_at_its_budget, call, ErrorKind::NotFinite);
}

#[test]
fn r3_a_refused_element_leaves_the_parameter_as_it_was() {
    let mut spreads = vec![3.0; WIDE];
    spreads[WIDE - 2] = -1.0;
    let call = |fit: &mut Fit| {
        fit.set("spread", &spreads)
            .inspect_err(|error| assert_eq!(error.row(), [("rows".into(), WIDE - 2)]))
    };
    assert_fails_without_trace(wide_fit_at_its_budget, call, ErrorKind::InvalidParameter);
}

#[test]
fn r3_a_refused_tensor_undoes_the_weights_before_it() {
    let (_folder, file) = new_file();
    let bytes = (-1f32).to_le_bytes().repeat(WIDE);
    let view = || TensorView::new(Dtype::F32, vec![WIDE], &bytes).unwrap();
    safetensors::serialize_to_file([("centre", view()), ("spread", view())], None, &file).unwrap();
    let call = |fit: &mut Fit| fit.load_weights(&file, "");
    assert_fails_without_trace(wide_fit_at_its_budget, call, ErrorKind::InvalidParameter);
}

#[test]
fn r3_a_checkpoint_whose_last_byte_is_wrong_changes_nothing() {
    let (_folder, file) = new_file();
    let mut bytes = checkpoint_of(&wide_fit_at_its_budget());
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&file, bytes).unwrap();
    let call = |fit: &mut Fit| fit.load_parameters(&file);
    assert_fails_without_trace(wide_fit_at_its_budget, call, ErrorKind::File);
}

#[test]
fn r1_the_best_start_comes_back_from_its_temporary_file() {
    let mut fit = wide_fit_at_its_budget();
    let mut centres = [3.0, 0.25, 2.0].into_iter();
    let best = fit.best_of(3, |fit, _| fit.set("centre", centres.next().unwrap())).unwrap();
    assert_eq!(fit.loss().unwrap(), best);
    assert!(fit.value("centre").unwrap().iter().all(|&centre| centre == 0.25));
}

#[test]
fn r1_held_inputs_survive_a_move_through_a_temporary_file() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let columns = m.dim("columns", 2);
        let picked = m.input("x", (rows, columns)).at(m.indices("pick", rows, columns));
        m.deterministic("picked", picked);
        rows.observe("y", Normal::new(m.param("mean", (), 0.0), 1.0), picked);
    };
    let x: Vec<f64> = (0..2 * WIDE).map(|at| at as f64 + 0.5).collect();
    let pick: Vec<usize> = (0..WIDE).map(|row| usize::from(row % 3 == 0)).collect();
    let expected: Vec<f64> = (0..WIDE).map(|row| x[2 * row + pick[row]]).collect();
    for precision in [Precision::F32, Precision::F64] {
        let svi = Svi::new(model, ()).precision(precision).capacity("rows", 2 * WIDE);
        let mut fit = svi.build(&Data::new().with("x", &x).with("pick", &pick)).unwrap();
        let before = fit.memory().peak_bytes;
        fit.shrink_to_fit().unwrap();
        assert!(fit.memory().peak_bytes < before);
        assert!(*fit.value("picked").unwrap() == expected);
    }
}

#[test]
fn r1_a_streamed_checkpoint_opens_in_the_safetensors_library() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", 2);
        let columns = m.dim("columns", 3);
        let table = m.param("a \"table\"", (rows, columns), 0.0);
        rows.factor("bowl", -table.square().sum(columns));
    };
    let svi = Svi::new(model, ()).precision(Precision::F64);
    let mut fit = svi.build(&Data::new().labels("rows", ["a\\", "\"b\""])).unwrap();
    fit.set("a \"table\"", [1, 2, 3, 4, 5, 6]).unwrap();
    let bytes = checkpoint_of(&fit);
    let tensors = SafeTensors::deserialize(&bytes).unwrap();
    let table = tensors.tensor("parameter/a \"table\"").unwrap();
    assert_eq!(table.shape(), [2, 3]);
    assert_eq!(table.data(), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0].map(f64::to_le_bytes).concat());
    let (header_length, header) = SafeTensors::read_metadata(&bytes).unwrap();
    assert_eq!(header_length % 8, 0);
    assert_eq!(header.metadata().as_ref().unwrap()["labels/rows"], r#"["a\\","\"b\""]"#);
}

#[test]
fn r10_a_save_that_fails_leaves_no_file() {
    let (folder, file) = new_file();
    // The save fails at its last move, since a file cannot replace a folder.
    fs::create_dir(&file).unwrap();
    assert_eq!(mixture().save(&file).unwrap_err().kind(), ErrorKind::File);
    assert_eq!(names_in(folder.path()), ["fit"]);
}

#[test]
fn r10_saves_to_one_path_at_once_all_succeed() {
    let (folder, file) = new_file();
    let fits = [mixture(), wide_fit_at_its_budget(), wide_fit_at_its_budget()];
    let whole = fits.each_ref().map(checkpoint_of);
    std::thread::scope(|scope| {
        for fit in fits {
            let file = &file;
            scope.spawn(move || (0..8).for_each(|_| fit.save(file).unwrap()));
        }
    });
    assert_eq!(names_in(folder.path()), ["fit"]);
    assert!(whole.contains(&fs::read(file).unwrap()));
}

#[test]
fn r10_a_save_removes_only_what_a_killed_one_has_left() {
    let (folder, file) = new_file();
    let others = ["fit.partial", "fit.sumout-inuse1.partial", "other.sumout-abc123.partial"];
    for name in others.iter().chain(&["fit.sumout-abc123.partial"]) {
        fs::write(folder.path().join(name), "half").unwrap();
    }
    fs::write(folder.path().join("fit.sumout-empty1.partial"), "").unwrap();
    let in_use = fs::File::open(folder.path().join(others[1])).unwrap();
    in_use.lock().unwrap();
    mixture().save(&file).unwrap();
    assert_eq!(names_in(folder.path()), [&["fit"], &others[..]].concat());
}

#[test]
fn r10_draws_that_cannot_be_stored_leave_no_folder() {
    let (folder, store) = new_file();
    // No file system takes so long a name, but the first site's folder is made before it is tried.
    let model = |m: &Trace| {
        m.sample("first", Normal::new(0.0, 1.0));
        m.sample(&"long".repeat(100), Normal::new(0.0, 1.0));
    };
    let mut fit = Svi::new(model, AutoNormal::new()).build(&Data::new()).unwrap();
    for place in [&store, folder.path()] {
        let error = fit.posterior().keep(&Keep::on_disk(place)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::File);
        assert!(names_in(folder.path()).is_empty());
    }
}

/// The error of resuming `old`'s checkpoint in `new`, which `load_parameters` gives too.
fn refusal(
    old: Svi<impl Fn(&Trace), impl Guide>,
    new: Svi<impl Fn(&Trace), impl Guide>,
) -> Option<sumout::Error> {
    let (_folder, file) = new_file();
    old.build(&Data::new()).unwrap().save(&file).unwrap();
    let error = new.resume(&file, &Data::new()).err();
    assert_eq!(new.build(&Data::new()).unwrap().load_parameters(&file).err(), error);
    error
}

fn pair_in(constraint: impl Fn(Dim) -> Constraint, dim: &str) -> Svi<impl Fn(&Trace), ()> {
    let model = move |m: &Trace| {
        let pair = m.dim(dim, 2);
        let x = m.param_in("x", pair, 0.25 + 0.5 * pair.positions(), constraint(pair));
        m.factor("bowl", -x.square().sum(pair));
    };
    Svi::new(model, ())
}

#[test]
fn l10_a_parameter_under_another_constraint_is_refused() {
    let constraints: [fn(Dim) -> Constraint; 7] = [
        |_| Constraint::Real,
        |_| Constraint::Positive,
        |_| Constraint::interval(0.0, 1.0),
        |_| Constraint::interval(0.0, 2.0),
        Constraint::Simplex,
        Constraint::Ordered,
        Constraint::PositiveOrdered,
    ];
    for (at, old) in constraints.iter().enumerate() {
        for new in &constraints[at + 1..] {
            let error = refusal(pair_in(old, "pair"), pair_in(new, "pair")).unwrap();
            assert_eq!(error.kind(), ErrorKind::File);
            assert_eq!(error.site(), Some("x"));
        }
        assert_eq!(refusal(pair_in(old, "pair"), pair_in(old, "renamed")), None);
    }
    let positive = pair_in(|_| Constraint::Positive, "pair");
    assert_eq!(refusal(positive, pair_in(|_| Constraint::NonNegative, "pair")), None);
}

#[test]
fn l10_a_latent_with_another_support_is_refused_under_an_automatic_guide() {
    let real = |m: &Trace| _ = m.sample("x", Normal::new(0.0, 1.0));
    let wider = |m: &Trace| _ = m.sample("x", Normal::new(1.0, 5.0));
    let positive = |m: &Trace| _ = m.sample("x", HalfNormal::new(1.0));
    let error = refusal(Svi::new(real, AutoNormal::new()), Svi::new(positive, AutoNormal::new()));
    let error = error.unwrap().to_string();
    assert!(error.starts_with("`x`: it was \"any number\""), "{error}");
    assert!(error.contains("is \"above 0\" here"), "{error}");
    assert_eq!(
        refusal(Svi::new(real, AutoNormal::new()), Svi::new(wider, AutoNormal::new())),
        None
    );
}

/// Saved files hold these words, so a reworded error must not change them.
#[test]
fn l10_the_words_for_constraints_are_fixed() {
    let model = |m: &Trace| {
        let rows = m.dim("rows", 2);
        let columns = m.dim("columns", 2);
        let rising = 0.25 + 0.5 * rows.positions();
        let identity = 1.0 * rows.positions().eq(columns.positions());
        m.param_in("a", (), 0.5, Constraint::interval(0.0, 1.5));
        m.param_in("b", (), 0.5, Constraint::interval(0.0, m.param("c", (), 1.0)));
        m.param_in("d", rows, rising, Constraint::Simplex(rows));
        m.param_in("e", rows, rising, Constraint::Ordered(rows));
        m.param_in("f", rows, rising, Constraint::PositiveOrdered(rows));
        m.param_in("g", (rows, columns), identity, Constraint::CholeskyCovariance(rows, columns));
        m.param_in("h", (rows, columns), identity, Constraint::CholeskyCorrelation(rows, columns));
        m.factor("bowl", -m.param_in("i", (), 1.0, Constraint::NonNegative));
    };
    let bytes = checkpoint_of(&Svi::new(model, ()).build(&Data::new()).unwrap());
    let (_, header) = SafeTensors::read_metadata(&bytes).unwrap();
    let facts = header.metadata().as_ref().unwrap();
    let words: Vec<&str> = ('a'..='i').map(|name| &*facts[&format!("constraint/{name}")]).collect();
    let expected = [
        "from 0 to 1.5",
        "within its bounds",
        "any number",
        "probabilities that sum to 1 along axis 0",
        "increasing along axis 0",
        "above 0 and increasing along axis 0",
        "lower triangular, with a diagonal above 0",
        "lower triangular, with rows of length 1 and no negative diagonal",
        "above 0",
    ];
    assert_eq!(words, expected);
}

fn labelled(groups: [&str; 3]) -> Data<'static> {
    Data::new().labels("groups", groups)
}

#[test]
fn l10_loaded_rows_go_to_their_labels() {
    let model = |m: &Trace| {
        let groups = m.dim("groups", 3);
        let years = m.dim("years", 2);
        let table = m.param("table", (years, groups), 0.0);
        let shares = m.param_in("shares", groups, 1.0 / 3.0, Constraint::Simplex(groups));
        m.factor("bowl", -(table * shares).square().sum((years, groups)));
    };
    let (_folder, file) = new_file();
    let svi = Svi::new(model, ());
    let mut fit = svi.build(&labelled(["a", "b", "c"]).labels("years", ["old", "new"])).unwrap();
    fit.set("table", [[1, 2, 3], [10, 20, 30]]).unwrap();
    fit.set("shares", [0.1, 0.2, 0.7]).unwrap();
    fit.save(&file).unwrap();

    let mut other = svi.build(&labelled(["c", "a", "b"]).labels("years", ["new", "old"])).unwrap();
    other.load_parameters(&file).unwrap();
    assert_eq!(*other.value("table").unwrap(), [30.0, 10.0, 20.0, 3.0, 1.0, 2.0]);
    assert_relative_eq!(other.value("shares").unwrap()[..], [0.7, 0.1, 0.2][..], epsilon = 1e-6);

    let error = svi.build(&labelled(["c", "a", "d"])).unwrap().load_parameters(&file).unwrap_err();
    assert!(error.to_string().contains("its labels of `groups` lack `d`"), "{error}");
}

#[test]
fn l10_a_guide_over_thousands_of_groups_is_loaded_by_label() {
    let model = |m: &Trace| _ = m.plate("groups", ..).sample("effect", Normal::new(0.0, 1.0));
    let in_order: Vec<usize> = (0..5003).collect();
    let shuffled: Vec<usize> = in_order.iter().map(|group| group * 1777 % 5003).collect();
    let build = |groups: &[usize]| {
        let data = Data::new().labels("groups", groups.iter().map(usize::to_string));
        Svi::new(model, AutoNormal::new()).build(&data).unwrap()
    };
    let (_folder, file) = new_file();
    let mut fit = build(&in_order);
    fit.set("effect.loc", &in_order).unwrap();
    fit.save(&file).unwrap();
    let mut other = build(&shuffled);
    other.load_parameters(&file).unwrap();
    assert!(*other.value("effect").unwrap() == Column::from(&shuffled).to_vec());
}

#[test]
fn l10_rows_that_depend_on_their_order_are_not_moved() {
    fn assert_refused(svi: Svi<impl Fn(&Trace), impl Guide>) {
        let (_folder, file) = new_file();
        svi.build(&labelled(["a", "b", "c"])).unwrap().save(&file).unwrap();
        let mut other = svi.build(&labelled(["c", "a", "b"])).unwrap();
        let error = other.load_parameters(&file).unwrap_err();
        assert!(error.to_string().contains("come in another order"), "{error}");
    }
    let gaps = |m: &Trace| {
        let groups = m.dim("groups", 3);
        let cuts = m.param_in("cuts", groups, groups.positions(), Constraint::Ordered(groups));
        m.factor("bowl", -cuts.square().sum(groups));
    };
    let shares = |m: &Trace| _ = m.sample("shares", Dirichlet::new(2.0, m.dim("groups", 3)));
    let effects = |m: &Trace| _ = m.plate("groups", 3).sample("effect", Normal::new(0.0, 1.0));
    assert_refused(Svi::new(gaps, ()));
    assert_refused(Svi::new(shares, AutoNormal::new()));
    assert_refused(Svi::new(effects, AutoMultivariateNormal::new()));
}

/// The bytes that this thread has written so far.
#[cfg(target_os = "linux")]
fn bytes_written() -> u64 {
    let text = fs::read_to_string("/proc/thread-self/io").unwrap();
    text.lines().find_map(|line| line.strip_prefix("wchar: ")).unwrap().parse().unwrap()
}

#[cfg(target_os = "linux")]
fn bytes_in(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| bytes_in(&entry.unwrap().path())).sum(),
        Err(_) => fs::metadata(path).unwrap().len(),
    }
}

/// Keeps `site` along many labelled rows, over several flushes.
#[cfg(target_os = "linux")]
fn assert_labels_are_written_once(site: &str, draws: usize) {
    let model = |m: &Trace| {
        let mean = m.sample("mean", Normal::new(0.0, 1.0));
        let rows = m.plate("rows", ..);
        m.deterministic("level", mean + rows.positions());
    };
    let labels: Vec<String> = (0..70_000).map(|row| format!("row {row}")).collect();
    let data = Data::new().labels("rows", labels.clone());
    let mut fit = Svi::new(model, AutoNormal::new()).build(&data).unwrap();
    let (_folder, store) = new_file();
    let before = bytes_written();
    fit.posterior().with_draws(draws).keep(&Keep::on_disk(&store).sites([site])).unwrap();
    let written = bytes_written() - before;
    // A chunk may be flushed once more before it is full, and each flush writes an index.
    let stored = bytes_in(&store);
    assert!(written < stored * 3 / 2, "{written} bytes were written for {stored}");
    assert!(bytes_in(&store.join(".zmetadata")) < 2000);

    let opened = Draws::open(&store).unwrap();
    assert_eq!(opened.per_chain(), draws);
    assert!(opened.labels("rows").unwrap() == labels);
    fs::remove_file(store.join("labels.json")).unwrap();
    assert_eq!(Draws::open(&store).unwrap_err().kind(), ErrorKind::File);
}

#[test]
#[cfg(target_os = "linux")]
fn r9_the_labels_of_kept_rows_are_written_once() {
    assert_labels_are_written_once("level", 15);
}

#[test]
#[cfg(target_os = "linux")]
fn r9_labels_that_no_kept_site_has_are_written_once() {
    assert_labels_are_written_once("mean", 4000);
}
