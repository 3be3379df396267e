//! Takes draws as they are made.

use std::time::{Duration, Instant};

use sumout_data::series::{Series, offsets};
use sumout_data::tensors::Tensor;
use sumout_data::zarr::{Folder, Manifest};
use sumout_model::Result;
use sumout_model::labels::Labels;
use sumout_plan::LoadError;

use super::keep::Place;
use super::moments::Moments;
use super::{Body, Draws, Keep};
use crate::budget::load_failed;
use crate::device::Resources;

/// A chunk that is not full is flushed after this long.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Recorder {
    draws: Draws,
    tracks: Vec<Track>,
}

/// How far one chain has got.
struct Track {
    taken: usize,
    /// The rows of the chunk that is filling.
    rows: Vec<u8>,
    flushed: usize,
    flushed_at: Instant,
}

pub fn room<T>(count: usize) -> Result<Vec<T>> {
    let mut room = Vec::new();
    room.try_reserve_exact(count).map_err(|_| {
        load_failed(LoadError::OutOfMemory { bytes: count.saturating_mul(size_of::<T>()) })
    })?;
    Ok(room)
}

/// What a run will make.
pub struct Run {
    pub series: Vec<Series>,
    pub labels: Labels,
    pub chains: usize,
    pub draws: usize,
    pub seed: u64,
    /// The model's own, unconstrained.
    pub parameters: Vec<Tensor>,
    pub resources: Resources,
}

impl Recorder {
    pub fn new(
        keep: &Keep,
        Run { series, labels, chains, draws, seed, parameters, resources }: Run,
    ) -> Result<Self> {
        let offsets = offsets(&series);
        let chunk = Keep::chunk(&series, draws);
        let row = offsets[series.len()];
        let manifest = Manifest { series, labels, chains, draws: 0, chunk, seed };
        let body = match &keep.place {
            Place::Memory => Body::Memory(
                (0..chains).map(|_| room(row.saturating_mul(draws))).collect::<Result<_>>()?,
            ),
            Place::Summaries => {
                let chain = |_| {
                    (
                        0,
                        manifest
                            .series
                            .iter()
                            .map(|series| vec![Moments::default(); series.count()])
                            .collect(),
                    )
                };
                Body::Summaries((0..chains).map(chain).collect())
            }
            Place::Disk(path) => Body::Disk(Folder::create(path, &manifest, &parameters)?),
        };
        let pending = if let Body::Disk(_) = body { row * chunk } else { 0 };
        let track = |_| Track {
            taken: 0,
            rows: Vec::with_capacity(pending),
            flushed: 0,
            flushed_at: Instant::now(),
        };
        Ok(Self {
            draws: Draws { manifest, offsets, body, parameters, resources },
            tracks: (0..chains).map(track).collect(),
        })
    }

    /// Takes the next draw of `chain`: the bytes of each series in turn.
    pub fn push(&mut self, chain: usize, row: &[u8]) -> Result<()> {
        let Draws { manifest, offsets, body, .. } = &mut self.draws;
        let track = &mut self.tracks[chain];
        track.taken += 1;
        match body {
            Body::Memory(chains) => chains[chain].extend_from_slice(row),
            Body::Summaries(chains) => {
                let (count, all) = &mut chains[chain];
                let mut numbers = Vec::new();
                *count = track.taken;
                for ((series, span), moments) in
                    manifest.series.iter().zip(offsets.windows(2)).zip(all)
                {
                    series.number.decode(&row[span[0]..span[1]], &mut numbers);
                    moments
                        .iter_mut()
                        .zip(numbers.drain(..))
                        .for_each(|(moments, x)| moments.add(x, *count as f64));
                }
            }
            Body::Disk(_) => {
                track.rows.extend_from_slice(row);
                if track.taken.is_multiple_of(manifest.chunk)
                    || track.flushed_at.elapsed() > PATIENCE
                {
                    return self.flush(chain);
                }
            }
        }
        Ok(())
    }

    fn flush(&mut self, chain: usize) -> Result<()> {
        let Draws { manifest, body, .. } = &mut self.draws;
        let track = &mut self.tracks[chain];
        let (Body::Disk(folder), true) = (body, track.flushed < track.taken) else { return Ok(()) };
        folder.write(manifest, chain, (track.taken - 1) / manifest.chunk, &track.rows)?;
        track.flushed = track.taken;
        track.flushed_at = Instant::now();
        if track.taken.is_multiple_of(manifest.chunk) {
            track.rows.clear();
        }
        let common = self.tracks.iter().map(|track| track.flushed).min().unwrap_or(0);
        if std::mem::replace(&mut manifest.draws, common) < common {
            folder.commit(manifest)
        } else {
            Ok(())
        }
    }

    /// The draws that every chain has reached.
    pub fn finish(mut self) -> Result<Draws> {
        (0..self.tracks.len()).try_for_each(|chain| self.flush(chain))?;
        self.draws.manifest.draws = self.tracks.iter().map(|track| track.taken).min().unwrap_or(0);
        Ok(self.draws)
    }
}
