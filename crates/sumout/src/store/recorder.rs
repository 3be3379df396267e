//! Takes draws as they are made.

use std::time::{Duration, Instant};

use sumout_data::series::{Number, Series, offsets};
use sumout_data::tensors::Tensor;
use sumout_data::zarr::{Folder, Manifest};
use sumout_model::labels::Labels;
use sumout_model::{Result, Warning};
use sumout_runtime::Resources;
use sumout_stats::Moments;

use super::contents::{BLOCK, Body, ChainSummary, Store};
use super::keep::{Keep, Place, draws_in_a_chunk, row_bytes};
use super::room::{filled, room};

/// A chunk that is not full is flushed after this long.
const PATIENCE: Duration = Duration::from_secs(2);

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
    pub warnings: Vec<Warning>,
    /// Whether the draws are a guide's, and not chains.
    pub is_independent: bool,
    /// How many coordinates a sampler has in each series.
    pub coordinates: Vec<usize>,
}

/// A store that is being filled.
pub struct Recorder {
    store: Store,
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

impl Track {
    fn with_room_for(bytes: usize) -> Result<Self> {
        Ok(Self { taken: 0, rows: room(bytes)?, flushed: 0, flushed_at: Instant::now() })
    }
}

fn empty_summary(series: &[Series]) -> Result<ChainSummary> {
    let moments = series.iter().map(|own| filled(Moments::default(), own.count()));
    Ok(ChainSummary { count: 0, moments: moments.collect::<Result<_>>()? })
}

/// Adds to `moments` draw number `count`, whose `bytes` hold numbers of the type `number`.
fn add_draw(moments: &mut [Moments], number: Number, bytes: &[u8], count: usize) {
    let mut values = Vec::new();
    for (block, bytes) in moments.chunks_mut(BLOCK).zip(bytes.chunks(BLOCK * number.width())) {
        number.decode(bytes, &mut values);
        for (moments, value) in block.iter_mut().zip(values.drain(..)) {
            moments.add(value, count as f64);
        }
    }
}

impl Recorder {
    /// Allocates all that the run will keep.
    pub fn new(keep: &Keep, run: Run) -> Result<Self> {
        let Run { series, labels, chains, draws, seed, parameters, resources, warnings, .. } = run;
        let offsets = offsets(&series);
        let chunk = draws_in_a_chunk(&series, draws);
        let row = row_bytes(&series);
        let is_independent: bool = run.is_independent;
        let manifest = Manifest { series, labels, chains, draws: 0, chunk, seed, is_independent };
        let body = match &keep.place {
            Place::Memory => {
                let rows = (0..chains).map(|_| room(row.saturating_mul(draws)));
                Body::Memory(rows.collect::<Result<_>>()?)
            }
            Place::Summaries => {
                let summaries = (0..chains).map(|_| empty_summary(&manifest.series));
                Body::Summaries(summaries.collect::<Result<_>>()?)
            }
            Place::Disk(path) => Body::Disk(Folder::create(path, &manifest, &parameters)?),
        };
        let pending = if let Body::Disk(_) = body { row * chunk } else { 0 };
        let tracks = (0..chains).map(|_| Track::with_room_for(pending)).collect::<Result<_>>()?;
        let coordinates: Option<Vec<usize>> = Some(run.coordinates);
        let store = Store { manifest, offsets, body, parameters, resources, warnings, coordinates };
        Ok(Self { store, tracks })
    }

    /// The bytes of one draw.
    #[cfg(feature = "nuts")]
    pub fn row_bytes(&self) -> usize {
        row_bytes(&self.store.manifest.series)
    }

    /// Takes the next draw of `chain`: the bytes of each series in turn.
    pub fn push(&mut self, chain: usize, row: &[u8]) -> Result<()> {
        let Store { manifest, offsets, body, .. } = &mut self.store;
        let track = &mut self.tracks[chain];
        track.taken += 1;
        match body {
            Body::Memory(chains) => chains[chain].extend_from_slice(row),
            Body::Summaries(chains) => {
                let summary = &mut chains[chain];
                summary.count = track.taken;
                for (at, series) in manifest.series.iter().enumerate() {
                    let bytes = &row[offsets[at]..offsets[at + 1]];
                    add_draw(&mut summary.moments[at], series.number, bytes, track.taken);
                }
            }
            Body::Disk(_) => {
                track.rows.extend_from_slice(row);
                let is_full = track.taken.is_multiple_of(manifest.chunk);
                if is_full || track.flushed_at.elapsed() > PATIENCE {
                    self.flush(chain)?;
                }
            }
        }
        Ok(())
    }

    /// Writes a chain's last chunk, and commits the draws that every chain has on disk.
    fn flush(&mut self, chain: usize) -> Result<()> {
        let Store { manifest, body: Body::Disk(folder), .. } = &mut self.store else {
            return Ok(());
        };
        let track = &mut self.tracks[chain];
        if track.flushed == track.taken {
            return Ok(());
        }
        folder.write(manifest, chain, (track.taken - 1) / manifest.chunk, &track.rows)?;
        track.flushed = track.taken;
        track.flushed_at = Instant::now();
        if track.taken.is_multiple_of(manifest.chunk) {
            track.rows.clear();
        }
        let common = self.tracks.iter().map(|track| track.flushed).min().unwrap_or(0);
        if common > manifest.draws {
            manifest.draws = common;
            folder.commit(manifest)?;
        }
        Ok(())
    }

    /// The draws that every chain has reached.
    pub fn finish(mut self) -> Result<Store> {
        for chain in 0..self.tracks.len() {
            self.flush(chain)?;
        }
        if let Body::Disk(folder) = &mut self.store.body {
            folder.keep();
        }
        self.store.manifest.draws = self.tracks.iter().map(|track| track.taken).min().unwrap_or(0);
        Ok(self.store)
    }
}
