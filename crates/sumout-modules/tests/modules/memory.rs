//! Burn's graph is dropped at each step.

use std::sync::atomic::{AtomicUsize, Ordering};

use burn::nn::{BiLstm, BiLstmConfig};
use burn::prelude::{Backend, Tensor};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use sumout::prelude::*;
use sumout::{BufferRole, BurnModule};
use sumout_testing::allocator::live_bytes;

use crate::{B, Net, net, numbers, turn};

const LONGEST: usize = 4;
const MOST_ROWS: usize = 4;

fn read<K: Backend>(lstm: &BiLstm<K>, x: Tensor<K, 3>) -> Tensor<K, 3> {
    lstm.forward(x, None).0
}

/// Sequences of unequal lengths, each of which repeats one level, padded with zeros.
fn batch(rng: &mut StdRng, rows: usize, longest: usize) -> Data<'static> {
    let lengths: Vec<usize> = (0..rows).map(|_| rng.random_range(1..=longest)).collect();
    let mut x = vec![0.0; rows * longest];
    for (row, &length) in x.chunks_mut(longest).zip(&lengths) {
        row[..length].fill(rng.random_range(-0.5..0.5));
    }
    Data::new().with("x", x).with("lengths", lengths)
}

#[test]
fn a_bidirectional_lstm_on_ragged_batches_keeps_flat_memory() {
    let _turn = turn();
    let lstm: BiLstm<B> = BiLstmConfig::new(1, 2, true).init(&Default::default());
    let reader = BurnModule::new(lstm, read, read);
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let time = rows.plate("time", ..).lengths(m.input("lengths", rows));
        let [channels, units] =
            [("channels", 1), ("units", 4)].map(|(name, size)| m.dim(name, size));
        let x = m.input("x", (rows, time, channels));
        let states = reader.call("reader").input(x, (time, channels)).output((time, units));
        time.observe("y", Normal::new(states.sum(units), 0.1), x.sum(channels));
    };
    let mut rng = StdRng::seed_from_u64(0);
    let mut fit = Svi::new(model, ()).build(&batch(&mut rng, MOST_ROWS, LONGEST)).unwrap();
    let mut run = |steps: usize| {
        let mut total = 0.0;
        for _ in 0..steps {
            let [rows, longest] = [MOST_ROWS, LONGEST].map(|most| rng.random_range(1..=most));
            fit.set_data(&batch(&mut rng, rows, longest)).unwrap();
            total += fit.step().unwrap();
        }
        total / steps as f64
    };
    let first_loss = run(20);
    run(480);
    let before = live_bytes();
    let loss = run(19_500);
    let growth = live_bytes().saturating_sub(before);
    // One graph takes more than this, and a leak of one word in a step five times as much.
    assert!(growth < 32_000, "{growth} bytes");
    assert!(loss < first_loss, "{first_loss}, then {loss}");
}

#[test]
fn declared_scratch_is_reported_and_kept_within_the_budget() {
    let _turn = turn();
    let network = net(3, 1).scratch_bytes_per_row(10_000);
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let inputs = m.dim("inputs", 3);
        rows.factor(
            "fit",
            -network.call("net").input(m.input("x", (rows, inputs)), inputs).output(()).square(),
        );
    };
    let data = Data::new().with("x", numbers(3000, 1));
    let whole = Svi::new(model, ()).forecast(&data).unwrap();
    assert_eq!((&*whole.buffers[0].site, whole.buffers[0].role), ("net", BufferRole::External));
    assert!(whole.buffers[0].bytes >= 10_000_000 && whole.peak_bytes >= whole.buffers[0].bytes);
    let within = Svi::new(model, ()).memory_budget(2_000_000).forecast(&data).unwrap();
    assert_eq!(within.pieces, [("rows".to_string(), 125)], "{within}");
}

#[test]
fn fitting_and_checking_give_a_module_few_rows_at_once() {
    static MOST: AtomicUsize = AtomicUsize::new(0);
    fn watched<K: Backend>(net: &Net<K>, x: Tensor<K, 2>) -> Tensor<K, 2> {
        MOST.fetch_max(x.dims()[0], Ordering::Relaxed);
        net.forward(x)
    }
    let _turn = turn();
    let network = BurnModule::new(Net::<B>::new(1, 1), watched, watched);
    let model = |m: &Trace| {
        let all = m.plate("rows", ..);
        let rows = all.subsample("batch", 200);
        let unit = m.dim("unit", 1);
        let mean = network.call("net").input(m.input("x", (all, unit)).at(rows), unit).output(());
        rows.observe("y", Normal::new(mean, 1.0), m.input("y", all).at(rows));
    };
    let data = Data::new().with("x", numbers(2000, 1)).with("y", numbers(2000, 2));
    let mut fit = Svi::new(model, ()).build(&data).unwrap();
    fit.run_to_convergence(100, 0.01, 500).unwrap();
    fit.check().unwrap();
    fit.posterior().elbo().unwrap();
    assert_eq!(MOST.load(Ordering::Relaxed), 256);
}
