//! Runs a query at one draw after another.

use sumout_ir::random::Key;
use sumout_ir::{DimId, InputId};
use sumout_model::{Error, Result};
use sumout_runtime::Loaded;

use crate::store::Store;

/// Kept draws that take the place of a guide.
#[derive(Clone)]
pub struct StoredLatents<'a> {
    pub store: &'a Store,
    /// The input that holds each latent, and its series.
    pub latents: Vec<(InputId, usize)>,
}

/// Which draws a posterior stands for.
#[derive(Clone)]
pub struct DrawSource<'a> {
    pub seed: u64,
    /// How many there are.
    pub count: usize,
    /// Without these, the guide makes them, or the posterior that this one predicts from.
    pub stored: Option<StoredLatents<'a>>,
    /// If the guide's draws are resampled, the running total of their weights.
    pub cumulative_weights: Option<Vec<f64>>,
}

/// Where in a posterior a query is run.
#[derive(Clone, Copy, PartialEq)]
pub enum Point {
    /// At the draw of this number.
    Draw(usize),
    /// At the mean of kept draws. For a guide, that is its first draw.
    Mean,
}

impl DrawSource<'_> {
    /// What the random numbers at `point` follow from. No step has the same.
    fn key(&self, point: Point) -> Key {
        let draw = if let Point::Draw(draw) = point { draw } else { 0 };
        // Systematic resampling: the draws are evenly spaced along the total weight.
        let share = (draw as f64 + 0.5) / self.count as f64;
        let picked = |totals: &Vec<f64>| totals.partition_point(|&total| total < share);
        Key::new(!self.seed, self.cumulative_weights.as_ref().map_or(draw, picked) as u64)
    }

    /// Replaces `values` with one `series` of `store` at `draw`. Fewer draws than it has are spread
    /// evenly over it.
    pub fn read_kept(
        &self,
        store: &Store,
        series: usize,
        draw: usize,
        values: &mut Vec<f64>,
    ) -> Result<()> {
        let at = (draw as u128 * store.total() as u128 / self.count as u128) as usize;
        store.read_draw(series, at / store.per_chain(), at % store.per_chain(), values)
    }

    /// Writes to `query` the latents that are kept for `point`, if any are.
    fn write(&self, point: Point, query: &mut Loaded) -> Result<()> {
        let Some(StoredLatents { store, latents }) = &self.stored else { return Ok(()) };
        let mut values = Vec::new();
        for &(input, series) in latents {
            if let Point::Draw(draw) = point {
                self.read_kept(store, series, draw, &mut values)?;
            } else {
                values = store.mean(series)?.into_vec();
            }
            query.write(input, &|element| values[element]);
        }
        Ok(())
    }
}

/// Why a query ended early.
pub enum Stop {
    Failed(Error),
    /// A number that should be finite is not, at this point.
    NotFinite(Point),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// An output that must be true at every point.
pub struct Guard {
    pub output: usize,
    /// What to say if it is not. Without this, the evidence is searched for the cause.
    pub error: Option<Error>,
}

/// Writes to a query what it takes from another posterior at a point.
pub type Supplier<'a> = &'a mut dyn FnMut(Point, &mut Loaded) -> Result<(), Stop>;

/// A loaded query, and the draws to run it at.
pub struct Runner<'a, 'query> {
    pub query: &'a mut Loaded<'query>,
    pub source: &'a DrawSource<'a>,
    pub supplier: Supplier<'a>,
    pub guards: &'a [Guard],
}

impl Runner<'_, '_> {
    /// Computes the query's outputs at `point`.
    pub fn run_at(&mut self, point: Point) -> Result<(), Stop> {
        self.source.write(point, self.query)?;
        (self.supplier)(point, self.query)?;
        self.query.run(0, self.source.key(point));
        match self.guards.iter().find(|guard| self.query.scalar(guard.output) == 0.0) {
            Some(guard) => Err(guard.error.clone().map_or(Stop::NotFinite(point), Stop::Failed)),
            None => Ok(()),
        }
    }

    /// Computes the query's outputs at draw number `draw`.
    pub fn run(&mut self, draw: usize) -> Result<(), Stop> {
        self.run_at(Point::Draw(draw))
    }

    /// Runs `draw`, and gives `take` each element of the first output with its position in `order`.
    pub fn visit(
        &mut self,
        draw: usize,
        order: &[DimId],
        take: impl FnMut(usize, f64),
    ) -> Result<(), Stop> {
        self.run(draw)?;
        self.query.visit(0, order, take);
        Ok(())
    }

    /// Like [`Runner::visit`], but stops the query if an element is not finite.
    pub fn visit_finite(
        &mut self,
        draw: usize,
        order: &[DimId],
        mut take: impl FnMut(usize, f64),
    ) -> Result<(), Stop> {
        let mut is_finite = true;
        self.visit(draw, order, |at, element| {
            is_finite &= element.is_finite();
            take(at, element);
        })?;
        if is_finite { Ok(()) } else { Err(Stop::NotFinite(Point::Draw(draw))) }
    }
}
