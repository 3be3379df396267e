//! The rounds, on threads that stand for ranks. A hang would show as a test that never ends.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Barrier, Mutex};

use super::*;
use crate::{ErrorKind, new_error};

#[derive(Debug)]
struct Board {
    notes: Mutex<Vec<Vec<u8>>>,
    barrier: Barrier,
    sums: AtomicUsize,
}

#[derive(Debug)]
struct Thread(usize, Arc<Board>);

impl Transport for Thread {
    fn sum(&self, own: &[f64], totals: &mut [f64]) {
        self.1.sums.fetch_add(usize::from(self.0 == 0), Relaxed);
        totals.fill(0.0);
        for bytes in self.gather(&own.iter().flat_map(|x| x.to_le_bytes()).collect::<Vec<_>>()) {
            assert_eq!(bytes.len(), 8 * totals.len(), "MPI needs equal lengths");
            for (total, &number) in totals.iter_mut().zip(bytes.as_chunks().0) {
                *total += f64::from_le_bytes(number);
            }
        }
    }

    fn gather(&self, own: &[u8]) -> Vec<Vec<u8>> {
        self.1.notes.lock().unwrap()[self.0] = own.into();
        self.1.barrier.wait();
        let all = self.1.notes.lock().unwrap().clone();
        self.1.barrier.wait();
        all
    }
}

/// What each of three ranks returns, and how many all-reduces there were.
fn on_three<T: Send>(body: impl Fn(usize, Ranks) -> T + Sync) -> (Vec<T>, usize) {
    let notes = Mutex::new(vec![Vec::new(); 3]);
    let board = Arc::new(Board { notes, barrier: Barrier::new(3), sums: AtomicUsize::new(0) });
    let run = |rank: usize| {
        let place = Place { rank, others: 2, has_neighbours: true };
        body(rank, Ranks::new(place, Box::new(Thread(rank, board.clone()))))
    };
    let results = std::thread::scope(|scope| {
        [0, 1, 2].map(|rank| scope.spawn(move || run(rank))).map(|own| own.join().unwrap()).into()
    });
    (results, board.sums.load(Relaxed))
}

fn step(ranks: &Ranks, len: usize) -> Result<f64> {
    let mut numbers = vec![1.0; len];
    ranks.sum("stepping", &mut numbers);
    ranks.settle(Ok(numbers[len - 1]))
}

fn one_message(outcomes: Vec<Result<f64>>) -> String {
    assert!(outcomes.iter().all(|own| *own == outcomes[0]), "{outcomes:?}");
    outcomes[0].clone().unwrap_err().to_string()
}

#[test]
fn a_sum_of_the_same_length_is_one_all_reduce() {
    let (totals, sums) =
        on_three(|_, ranks| (0..100).map(|_| step(&ranks, 1000).unwrap()).sum::<f64>());
    assert_eq!(totals, [300.0; 3]);
    // One more announces the length, and one is for leaving.
    assert_eq!(sums, 102);
}

#[test]
fn a_failure_joins_a_round_of_any_length_and_the_job_goes_on() {
    for len in [1, 1000, 5000] {
        let (outcomes, _) = on_three(|rank, ranks| {
            step(&ranks, 1000).unwrap();
            let outcome = match rank {
                1 => ranks.settle(new_error(ErrorKind::File, "it is cut").site("a.parquet").fail()),
                _ => step(&ranks, len),
            };
            assert_eq!(step(&ranks, 70), Ok(3.0));
            outcome
        });
        assert_eq!(one_message(outcomes), "`a.parquet`: on rank 1, it is cut");
    }
}

#[test]
fn ranks_that_are_out_of_step_say_how() {
    let (outcomes, _) = on_three(|rank, ranks| match rank {
        2 => ranks.agree("saving", Ok(0.0)),
        _ => step(&ranks, 3),
    });
    assert!(one_message(outcomes).starts_with("rank 0 is stepping, but rank 2 is saving"));

    let (outcomes, _) = on_three(|rank, ranks| step(&ranks, 100 + rank / 2));
    assert!(one_message(outcomes).starts_with("ranks 0 and 2 are stepping, but with other"));

    let (outcomes, _) = on_three(|rank, ranks| {
        ranks.sum_if_alike("stepping", rank as u32, &mut []);
        ranks.settle(Ok(0.0))
    });
    assert!(one_message(outcomes).contains("different global parameters or settings"));
}

#[test]
fn a_rank_that_leaves_fails_every_later_call() {
    let (mut outcomes, _) = on_three(|rank, ranks| match rank {
        2 => Ok(0.0),
        _ => step(&ranks, 500).or_else(|_| step(&ranks, 2)),
    });
    outcomes.truncate(2);
    assert!(one_message(outcomes).contains("rank 2 is leaving the job"));
}
