//! Each public call on a fit at its budget succeeds or gives `TooLarge`, and none aborts.
//!
//! The test runs its own binary again under `ulimit -v`, with room for the fit and little else.

#![cfg(target_os = "linux")]

use std::fs;
use std::io::Write;
use std::ops::ControlFlow;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use sumout::prelude::*;
use sumout::{ErrorKind, Keep, Posterior, Result};
use sumout_testing::allocator::{self, Counting};

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// What the child is to do.
const TASK: &str = "SUMOUT_TEST_TASK";
/// Where it may write.
const FOLDER: &str = "SUMOUT_TEST_FOLDER";

/// The numbers in the largest parameter and in the largest input: 6 MB each, and 12 MB in f64.
const CELLS: usize = 1_500_000;
const COLUMNS: usize = 3;
const ROWS: usize = CELLS / COLUMNS;
/// Address space beyond the budget, since large blocks are aligned to 2 MiB.
const SLACK_BYTES: usize = 16 << 20;
/// Enough for the process that only finds out how large it is.
const AMPLE_BYTES: usize = 2 << 30;
/// What a call may hold beyond the budget: graphs, plans and the buffers of files.
const SMALL_BYTES: usize = 1 << 20;

/// A parameter with a gradient for all its numbers.
fn dense(m: &Trace) {
    let rows = m.plate("rows", ..);
    let columns = m.dim("columns", COLUMNS);
    let mean = m.sample("mean", Normal::new(0.0, 1.0));
    rows.observe("y", Normal::new(mean, 1.0), m.input("x", (rows, columns)).sum(columns));
    let cells = m.plate("cells", CELLS);
    cells.factor("bowl", -m.param_in("large", cells, 1.0, Constraint::Positive).square());
}

/// A parameter that is updated a few rows at a time, so that the step has no memory to lend.
fn lazy(m: &Trace) {
    let rows = m.plate("rows", ..);
    let columns = m.dim("columns", COLUMNS);
    let mean = m.sample("mean", Normal::new(0.0, 1.0));
    rows.observe("y", Normal::new(mean, 1.0), m.input("x", (rows, columns)).sum(columns));
    let cells = m.plate("cells", CELLS);
    let batch = cells.subsample("batch", 16);
    batch.factor("bowl", -m.param("large", cells, 1.0).at(batch).square());
}

/// A Markov chain along each row, whose step has much memory to lend.
fn switching(m: &Trace) {
    let rows = m.plate("rows", ..);
    let time = rows.plate("columns", ..);
    let mean = m.sample("mean", Normal::new(0.0, 1.0));
    let z = time.scan(Value::from(true), |z| time.sample("z", Bernoulli::new(z.select(0.8, 0.3))));
    time.observe("y", Normal::new(z.select(mean, 0.0), 1.0), m.input("x", (rows, time)));
    let cells = m.plate("cells", CELLS);
    cells.factor("bowl", -m.param("large", cells, 1.0).square());
}

/// With a latent whose guide and optimiser are six times its own size.
fn wide(m: &Trace) {
    dense(m);
    m.plate("groups", CELLS / 4).sample("effect", Normal::new(0.0, 1.0));
}

/// What the calls work with.
struct Bench {
    svi: Svi<fn(&Trace), AutoNormal>,
    /// Ones, of which data and parameters take what they need.
    ones: Vec<u8>,
    folder: PathBuf,
}

fn sizes(rows: usize) -> Data<'static> {
    Data::new().size("rows", rows).size("columns", COLUMNS)
}

impl Bench {
    fn new(model: fn(&Trace), folder: &Path) -> Self {
        let svi = Svi::new(model, AutoNormal::new()).threads(1);
        let budget = svi.forecast(&sizes(ROWS)).unwrap().peak_bytes;
        Self { svi: svi.memory_budget(budget), ones: vec![1; 2 * CELLS], folder: folder.into() }
    }

    fn budget(&self) -> usize {
        self.svi.forecast(&self.data(ROWS)).unwrap().peak_bytes
    }

    fn data(&self, rows: usize) -> Data<'_> {
        sizes(rows).with("x", &self.ones[..rows * COLUMNS])
    }

    fn checkpoint(&self) -> PathBuf {
        self.folder.join("fit.safetensors")
    }

    fn weights(&self) -> PathBuf {
        self.folder.join("weights.safetensors")
    }
}

/// How a call must end.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    /// It succeeds, within the budget.
    Succeeds,
    /// It needs more than there is, or has a large result: it may give `TooLarge`.
    MayNotFit,
    /// It keeps the budget, its result included, and gives `TooLarge` if it must.
    FitsOrIsRefused,
    /// It keeps the budget, and gives `TooLarge`.
    IsRefused,
}

use Outcome::{FitsOrIsRefused, IsRefused, MayNotFit, Succeeds};

type Call = (&'static str, Outcome, fn(&mut Fit, &Bench) -> Result<()>);

/// Drops the result of a call that cannot fail.
fn done<T>(_: T) -> Result<()> {
    Ok(())
}

/// The calls, in the order in which they are made.
const CALLS: &[Call] = &[
    ("step", Succeeds, |fit, _| fit.step().map(drop)),
    ("run", Succeeds, |fit, _| fit.run(1).map(drop)),
    ("run_with", Succeeds, |fit, _| fit.run_with(1, |_| ControlFlow::Break(())).map(drop)),
    ("run_to_convergence", Succeeds, |fit, _| fit.run_to_convergence(1, 0.1, 2).map(drop)),
    ("check", FitsOrIsRefused, |fit, _| fit.check().map(drop)),
    ("run_on", Succeeds, |fit, bench| fit.run_on([bench.data(ROWS)]).map(drop)),
    ("profile", Succeeds, |fit, _| fit.profile(1).map(drop)),
    ("loss", Succeeds, |fit, _| fit.loss().map(drop)),
    ("loss_and_gradients", MayNotFit, |fit, _| fit.loss_and_gradients().map(drop)),
    ("value", Succeeds, |fit, _| fit.value("mean").map(drop)),
    ("set", Succeeds, |fit, _| fit.set("large", 2.0)),
    ("set, each element", Succeeds, |fit, bench| fit.set("large", &bench.ones[..CELLS])),
    ("value, large", MayNotFit, |fit, _| fit.value("large").map(drop)),
    ("set_learning_rate", Succeeds, |fit, _| fit.set_learning_rate(0.1)),
    ("set_kl_weight", Succeeds, |fit, _| fit.set_kl_weight(0.5)),
    ("save", Succeeds, |fit, bench| fit.save(bench.checkpoint())),
    ("load_parameters", Succeeds, |fit, bench| fit.load_parameters(bench.checkpoint())),
    ("load_weights", Succeeds, |fit, bench| fit.load_weights(bench.weights(), "")),
    ("best_of", Succeeds, |fit, _| fit.best_of(2, |_, _| Ok(())).map(drop)),
    ("set_data, less", Succeeds, |fit, bench| fit.set_data(&bench.data(ROWS - 100))),
    ("shrink_to_fit", Succeeds, |fit, _| fit.shrink_to_fit()),
    ("set_data, as before", Succeeds, |fit, bench| fit.set_data(&bench.data(ROWS))),
    ("set_data, more", MayNotFit, |fit, bench| fit.set_data(&bench.data(2 * ROWS))),
    ("set_data, after more", Succeeds, |fit, bench| fit.set_data(&bench.data(ROWS))),
    ("a second fit", MayNotFit, |_, bench| {
        bench.svi.resume(bench.checkpoint(), &bench.data(ROWS)).map(drop)
    }),
    ("memory", Succeeds, |fit, _| done(fit.memory().to_string())),
    ("elimination", Succeeds, |fit, _| done(fit.elimination().to_string())),
    ("fused_loops", Succeeds, |fit, _| done(fit.fused_loops())),
    ("activity", Succeeds, |fit, _| done(fit.activity())),
    ("posterior", Succeeds, |fit, _| done(fit.posterior())),
    ("posterior_on", MayNotFit, |fit, bench| fit.posterior_on(&bench.data(10)).map(drop)),
    ("step, after all these", Succeeds, |fit, _| fit.step().map(drop)),
];

/// The posterior of `fit`, with few draws.
fn few(fit: &mut Fit) -> Posterior<'_> {
    fit.posterior().with_draws(2)
}

/// The posterior of `fit`, with more draws than any budget here has room for.
fn many(fit: &mut Fit) -> Posterior<'_> {
    fit.posterior().with_draws(1 << 28)
}

/// The queries that any of the models can be asked.
const QUERIES: &[Call] = &[
    ("draws", Succeeds, |fit, _| few(fit).draws("mean").map(drop)),
    ("draws, many", FitsOrIsRefused, |fit, _| many(fit).draws("mean").map(drop)),
    ("mean", Succeeds, |fit, _| few(fit).mean("mean").map(drop)),
    ("quantiles", Succeeds, |fit, _| few(fit).quantiles("mean", &[0.1, 0.9]).map(drop)),
    ("predictive", FitsOrIsRefused, |fit, _| few(fit).predictive("y").map(drop)),
    ("predictive, many", FitsOrIsRefused, |fit, _| many(fit).predictive("y").map(drop)),
    ("imputed", FitsOrIsRefused, |fit, _| few(fit).imputed("y").map(drop)),
    ("prior_predictive", FitsOrIsRefused, |fit, _| few(fit).prior_predictive("y").map(drop)),
    ("summary", FitsOrIsRefused, |fit, _| few(fit).summary().map(drop)),
    ("keep, in memory", FitsOrIsRefused, |fit, _| few(fit).keep(&Keep::in_memory()).map(drop)),
    ("keep, many", FitsOrIsRefused, |fit, _| many(fit).keep(&Keep::in_memory()).map(drop)),
    ("keep, on disk", FitsOrIsRefused, |fit, bench| {
        few(fit).keep(&Keep::on_disk(bench.folder.join("draws.zarr"))).map(drop)
    }),
    ("write_arviz", FitsOrIsRefused, |fit, bench| {
        few(fit).write_arviz(bench.folder.join("arviz.zarr"))
    }),
    ("waic", FitsOrIsRefused, |fit, _| few(fit).waic("y").map(drop)),
    ("loo", FitsOrIsRefused, |fit, _| few(fit).loo("y").map(drop)),
    ("log_predictive_density", FitsOrIsRefused, |fit, _| {
        few(fit).log_predictive_density("y").map(drop)
    }),
    ("elbo", Succeeds, |fit, _| few(fit).elbo().map(drop)),
    ("resampled", Succeeds, |fit, _| few(fit).resampled(2).map(drop)),
    ("resampled, many", IsRefused, |fit, _| few(fit).resampled(1 << 28).map(drop)),
    ("sites", FitsOrIsRefused, |fit, _| few(fit).sites().map(drop)),
    ("predict", FitsOrIsRefused, predict_ten_rows),
    ("predict, many rows", FitsOrIsRefused, |fit, bench| {
        few(fit).predict("rows", &bench.data(2 * ROWS))?.predictive("y").map(drop)
    }),
    ("predict, too many rows", IsRefused, |fit, _| {
        few(fit).predict("rows", &sizes(1000 * ROWS))?.predictive("y").map(drop)
    }),
    ("intervene", FitsOrIsRefused, |fit, _| {
        few(fit).intervene(&Data::new().with("x", 0.0))?.mean("mean").map(drop)
    }),
    ("intervene, on each element", FitsOrIsRefused, |fit, bench| {
        few(fit).intervene(&bench.data(ROWS))?.predictive("y").map(drop)
    }),
    ("posterior_on, and a query", MayNotFit, |fit, bench| {
        fit.posterior_on(&bench.data(10))?.with_draws(2).predictive("y").map(drop)
    }),
];

/// Those about the Markov chain of [`switching`].
const CHAIN_QUERIES: &[Call] = &[
    ("marginals", FitsOrIsRefused, |fit, _| few(fit).marginals("z").map(drop)),
    ("most_likely", FitsOrIsRefused, |fit, _| few(fit).most_likely("z").map(drop)),
    ("draws, discrete", FitsOrIsRefused, |fit, _| few(fit).draws("z").map(drop)),
    ("forecast", FitsOrIsRefused, |fit, _| {
        few(fit).forecast("columns", 1, &Data::new())?.predictive("y").map(drop)
    }),
    ("forecast, far", FitsOrIsRefused, |fit, _| {
        few(fit).forecast("columns", 10_000_000, &Data::new())?.predictive("y").map(drop)
    }),
];

/// Those about the large latent of [`wide`].
const WIDE_QUERIES: &[Call] = &[
    ("mean, large", FitsOrIsRefused, |fit, _| few(fit).mean("effect").map(drop)),
    ("quantiles, large", FitsOrIsRefused, |fit, _| {
        fit.posterior().with_draws(1).quantiles("effect", &[0.1, 0.5, 0.9]).map(drop)
    }),
    // There is no room for a second copy of the guide or of the optimiser's moments.
    ("predict, beside a large guide", Succeeds, predict_ten_rows),
];

fn predict_ten_rows(fit: &mut Fit, bench: &Bench) -> Result<()> {
    let mut prediction = few(fit).predict("rows", &bench.data(10))?;
    prediction.predictive("y")?;
    prediction.log_predictive_density("y").map(drop)
}

fn live_bytes() -> isize {
    allocator::this_thread().live
}

/// Runs `call`, and returns the most that the heap has held beyond `floor` meanwhile.
fn peak_of<T>(name: &str, floor: isize, call: impl FnOnce() -> T) -> (T, usize) {
    // The last line that the parent sees names the call that aborted.
    print!("{name}: ");
    std::io::stdout().flush().unwrap();
    allocator::reset_peak();
    let outcome = call();
    let peak = (allocator::this_thread().peak - floor) as usize;
    println!("{peak} bytes");
    (outcome, peak)
}

/// Makes a call on `fit`, before which the heap held `floor` bytes.
fn assert_ends_well((name, expected, call): Call, fit: &mut Fit, bench: &Bench, floor: isize) {
    let allowed = bench.budget() + SMALL_BYTES;
    let (outcome, peak) = peak_of(name, floor, || call(fit, bench));
    assert!(outcome.is_err() || expected != IsRefused, "it is not refused");
    if let Err(error) = outcome {
        println!("  refused: {}", error.to_string().lines().next().unwrap());
        assert!(expected != Succeeds && error.kind() == ErrorKind::TooLarge, "{error}");
    }
    assert!(peak <= allowed || expected == MayNotFit, "{allowed} are allowed");
}

/// Puts [`QUERIES`] and `more` to a fit, each after a step, so that the fit is at its budget.
fn ask_each_query(bench: &Bench, more: &[Call]) {
    let floor = live_bytes();
    let mut fit = bench.svi.build(&bench.data(ROWS)).unwrap();
    for &query in QUERIES.iter().chain(more) {
        assert_ends_well(query, &mut fit, bench, floor);
        fit.step().unwrap();
    }
}

fn make_each_call(bench: &Bench) {
    let allowed = bench.budget() + SMALL_BYTES;
    let floor = live_bytes();
    let (fit, peak) = peak_of("build", floor, || bench.svi.build(&bench.data(ROWS)));
    let mut fit = fit.unwrap();
    assert!(peak <= allowed, "{allowed} are allowed");
    for &call in CALLS {
        assert_ends_well(call, &mut fit, bench, floor);
    }
    drop(fit);
    let resume = || bench.svi.resume(bench.checkpoint(), &bench.data(ROWS));
    let (resumed, peak) = peak_of("resume", floor, resume);
    assert!(resumed.unwrap().steps() > 0);
    assert!(peak <= allowed, "{allowed} are allowed");
}

/// The address space that this process has now.
fn address_space() -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmSize:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() * 1024
}

/// Runs the calling test again on `task`, with an address space of `limit` bytes.
fn run_child(task: &str, limit: usize, folder: &Path) -> Output {
    let test = std::thread::current().name().unwrap().to_owned();
    Command::new("sh")
        .args(["-c", r#"ulimit -c 0 && ulimit -v "$0" && exec "$@""#])
        .arg((limit / 1024).to_string())
        .arg(std::env::current_exe().unwrap())
        .args([&test, "--exact", "--nocapture"])
        .env(TASK, task)
        .env(FOLDER, folder)
        // Otherwise glibc reserves 64 MB for each thread, and keeps large blocks that are freed.
        .env("MALLOC_ARENA_MAX", "1")
        .env("MALLOC_MMAP_THRESHOLD_", "131072")
        .env("RUST_BACKTRACE", "0")
        .output()
        .unwrap()
}

/// Runs `body` in a process that has room for one fit of `model`. In that process, it exits.
fn under_a_limit(model: fn(&Trace), body: impl FnOnce(&Bench)) -> Output {
    if let Some(folder) = std::env::var_os(FOLDER) {
        let bench = Bench::new(model, Path::new(&folder));
        match std::env::var(TASK).unwrap().as_str() {
            "measure" => eprint!("{}", address_space() + bench.budget()),
            _ => body(&bench),
        }
        std::process::exit(0);
    }
    let folder = tempfile::tempdir().unwrap();
    let ones = 1f32.to_le_bytes().repeat(CELLS);
    let large = safetensors::tensor::TensorView::new(safetensors::Dtype::F32, vec![CELLS], &ones);
    let weights = Bench::new(model, folder.path()).weights();
    safetensors::serialize_to_file([("large", large.unwrap())], None, &weights).unwrap();

    let measured = run_child("measure", AMPLE_BYTES, folder.path());
    assert!(measured.status.success(), "{measured:?}");
    let needed: usize = String::from_utf8_lossy(&measured.stderr).parse().unwrap();
    run_child("run", needed + SLACK_BYTES, folder.path())
}

fn assert_succeeded(output: &Output) {
    let printed = String::from_utf8_lossy(&output.stdout);
    let complaints = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{}\n{printed}\n{complaints}", output.status);
    println!("{printed}");
}

#[test]
fn r1_each_call_keeps_the_budget() {
    assert_succeeded(&under_a_limit(dense, make_each_call));
}

#[test]
fn r1_each_call_keeps_the_budget_of_a_fit_on_minibatches() {
    assert_succeeded(&under_a_limit(lazy, make_each_call));
}

#[test]
fn r2_each_query_keeps_the_budget() {
    assert_succeeded(&under_a_limit(dense, |bench| ask_each_query(bench, &[])));
}

#[test]
fn r2_each_query_keeps_the_budget_of_a_fit_on_minibatches() {
    assert_succeeded(&under_a_limit(lazy, |bench| ask_each_query(bench, &[])));
}

#[test]
fn r2_each_query_keeps_the_budget_of_a_markov_chain() {
    assert_succeeded(&under_a_limit(switching, |bench| ask_each_query(bench, CHAIN_QUERIES)));
}

#[test]
fn r2_each_query_keeps_the_budget_of_a_large_guide() {
    assert_succeeded(&under_a_limit(wide, |bench| ask_each_query(bench, WIDE_QUERIES)));
}

#[test]
fn r5_without_a_budget_a_trace_that_outgrows_the_limit_is_refused() {
    fn walk(m: &Trace) {
        let mut x = Value::from(0.0);
        for at in 0..100_000 {
            x = m.sample(&format!("x{at}"), Normal::new(x, 1.0));
        }
    }
    assert_succeeded(&under_a_limit(dense, |_| {
        let error = Svi::new(walk, AutoNormal::new()).build(&Data::new()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TooLarge);
        assert!(error.to_string().contains("has not ended"), "{error}");
    }));
}

#[test]
fn r5_without_a_budget_a_program_that_outgrows_the_limit_after_it_is_traced_is_refused() {
    // Its trace is short, and its gradient and update are several times as long.
    fn many_parameters(m: &Trace) {
        let parameters = (0..17_000).map(|at| m.param(&format!("p{at}"), (), 1.0));
        m.factor("bowl", -parameters.fold(Value::from(0.0), |total, own| total + own).square());
    }
    assert_succeeded(&under_a_limit(dense, |_| {
        let error = Svi::new(many_parameters, ()).build(&Data::new()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TooLarge);
        assert!(error.to_string().contains("this program need"), "{error}");
    }));
}

#[test]
fn r11_without_a_budget_the_limit_is_seen_before_anything_is_allocated() {
    assert_succeeded(&under_a_limit(dense, |_| {
        let too_many = Data::new().size("rows", 100 * ROWS);
        let error = Svi::new(dense, AutoNormal::new()).forecast(&too_many).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TooLarge);
        assert!(error.to_string().contains("ulimit"), "{error}");
    }));
}

#[test]
fn r1_a_fit_that_only_just_fits_leaves_room_for_small_allocations() {
    assert_succeeded(&under_a_limit(dense, |bench| {
        let build = || bench.svi.build(&bench.data(ROWS));
        let mut ballast: Vec<Vec<u8>> = Vec::with_capacity(1000);
        let first = build().unwrap();
        let mut piece = Vec::new();
        while piece.try_reserve_exact(256 << 10).is_ok() {
            ballast.push(std::mem::take(&mut piece));
        }
        drop(first);
        // The limit rises, in effect, until it is the lowest under which the fit is built.
        let fit = loop {
            match build() {
                Ok(fit) => break fit,
                Err(error) => assert_eq!(error.kind(), ErrorKind::TooLarge),
            }
            ballast.pop().unwrap();
        };
        let _small = std::hint::black_box(vec![1u8; SMALL_BYTES]);
        fit.save(bench.checkpoint()).unwrap();
    }));
}

#[test]
fn a_call_that_copied_a_parameter_in_f64_would_be_caught() {
    let output = under_a_limit(dense, |bench| {
        let _fit = bench.svi.build(&bench.data(ROWS)).unwrap();
        std::hint::black_box(vec![1f64; CELLS]);
    });
    const SIGABRT: i32 = 6;
    assert_eq!(output.status.signal(), Some(SIGABRT));
    assert!(String::from_utf8_lossy(&output.stderr).contains("memory allocation"));
}
