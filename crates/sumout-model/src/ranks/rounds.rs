//! One rank's side of the rounds.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use serde_json::{Value, json};

use super::Transport;
use super::report::choose_error;
use crate::Error;

/// A round starts with the counts of the ranks that have failed and that are leaving. Then come the
/// parts of a tag, each with its square: they are equal on all ranks if their variance is 0.
const FAILED: usize = 0;
const LEAVING: usize = 1;
const TAG: usize = 2;
const TAG_PARTS: usize = 3;
const HEADER: usize = TAG + 2 * TAG_PARTS;
/// So many numbers take no longer than none, and never need announcing.
const LEAST_WIDTH: usize = 56;

/// What all ranks must agree on.
#[derive(Clone, Copy, Hash)]
pub(super) struct Call {
    pub purpose: &'static str,
    pub len: usize,
    pub checksum: u32,
}

/// Why a rank joins a round.
#[derive(Clone, Copy)]
enum Reason<'a> {
    Call(Call),
    Failure(&'a Error),
    Leaving,
}

#[derive(Debug)]
pub(super) struct Rounds {
    transport: Box<dyn Transport>,
    ranks: usize,
    /// How many numbers follow the header of the next round.
    width: usize,
    own: Vec<f64>,
    totals: Vec<f64>,
    /// The error that all ranks have chosen.
    pub failure: Option<Error>,
}

impl Rounds {
    pub fn new(ranks: usize, transport: Box<dyn Transport>) -> Self {
        let width: usize = LEAST_WIDTH;
        Self { transport, ranks, width, own: Vec::new(), totals: Vec::new(), failure: None }
    }

    pub fn sum(&mut self, call: Call, numbers: &mut [f64]) {
        let reason = Reason::Call(call);
        if self.failure.is_none() && call.len > self.width && self.meet(reason, &[]) {
            self.width = call.len;
        }
        if self.failure.is_none() && self.meet(reason, numbers) {
            numbers.copy_from_slice(&self.totals[HEADER..HEADER + call.len]);
            self.width = call.len.max(LEAST_WIDTH);
        } else {
            numbers.fill(f64::NAN);
        }
    }

    /// Tells the others of `error`, unless all have a failure already.
    pub fn fail(&mut self, error: &Error) {
        if self.failure.is_none() {
            self.meet(Reason::Failure(error), &[]);
        }
    }

    /// It must follow a round in which all made the same call.
    pub fn gather(&self, own: &Value) -> Vec<Value> {
        let all: Vec<Vec<u8>> = self.transport.gather(own.to_string().as_bytes());
        all.iter().map(|text| serde_json::from_slice(text).unwrap_or_default()).collect()
    }

    /// One round. Returns whether all came for the same reason, and none for a failure.
    fn meet(&mut self, reason: Reason, numbers: &[f64]) -> bool {
        self.fill(reason, numbers);
        self.transport.sum(&self.own, &mut self.totals);
        let is_alike =
            |part: &[f64]| self.ranks as u128 * part[1] as u128 == (part[0] as u128).pow(2);
        let leaving: usize = self.totals[LEAVING] as usize;
        if self.totals[FAILED] == 0.0
            && (leaving == 0 || leaving == self.ranks)
            && self.totals[TAG..HEADER].chunks(2).all(is_alike)
        {
            return true;
        }
        let (report, own): (Value, Option<&Error>) = match reason {
            Reason::Call(Call { purpose, len, .. }) => (json!({ "is": purpose, "len": len }), None),
            Reason::Failure(error) => (json!({ "error": error.to_json() }), Some(error)),
            Reason::Leaving => (json!({ "is": "leaving the job" }), None),
        };
        self.failure = Some(choose_error(&self.gather(&report), own).shared());
        self.width = LEAST_WIDTH;
        false
    }

    fn fill(&mut self, reason: Reason, numbers: &[f64]) {
        self.own.clear();
        self.own.reserve_exact(HEADER + self.width);
        self.own.resize(HEADER, 0.0);
        match reason {
            Reason::Failure(_) => self.own[FAILED] = 1.0,
            Reason::Leaving => self.own[LEAVING] = 1.0,
            Reason::Call(call) => {
                let tag: u64 = FxBuildHasher.hash_one(call);
                for (number, cells) in self.own[TAG..].chunks_mut(2).enumerate() {
                    let part = f64::from((tag >> (16 * number)) as u16);
                    cells.copy_from_slice(&[part, part * part]);
                }
            }
        }
        self.own.extend_from_slice(numbers);
        self.own.resize(HEADER + self.width, 0.0);
        self.totals.reserve_exact(self.own.len().saturating_sub(self.totals.len()));
        self.totals.resize(self.own.len(), 0.0);
    }
}

impl Drop for Rounds {
    /// Until all are leaving, each call of the others gets an error.
    fn drop(&mut self) {
        while !self.meet(Reason::Leaving, &[]) {}
    }
}
