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
    /// Without these, the guide makes them.
    pub stored: Option<StoredLatents<'a>>,
}

impl DrawSource<'_> {
    /// What the random numbers of a draw follow from. No step has the same.
    pub fn key(&self, draw: usize) -> Key {
        Key::new(!self.seed, draw as u64)
    }
}

/// Why a query ended early.
pub enum Stop {
    Failed(Error),
    /// This draw, the last that was run, gave a number that is not finite.
    NotFinite(usize),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// A loaded query, and the draws to run it at.
pub struct Runner<'a, 'query> {
    pub query: &'a mut Loaded<'query>,
    pub source: &'a DrawSource<'a>,
}

impl Runner<'_, '_> {
    /// Computes the query's outputs at draw number `draw`.
    pub fn run(&mut self, draw: usize) -> Result<()> {
        if let Some(StoredLatents { store, latents }) = &self.source.stored {
            // Fewer draws than the store has are spread evenly over it.
            let at = (draw as u128 * store.total() as u128 / self.source.count as u128) as usize;
            let chain = at / store.per_chain();
            let mut values = Vec::new();
            for &(input, series) in latents {
                store.read_draw(series, chain, at % store.per_chain(), &mut values)?;
                self.query.write(input, &|element| values[element]);
            }
        }
        self.query.run(0, self.source.key(draw));
        Ok(())
    }

    /// Runs `draw`, and gives `take` each element of the first output with its position in `order`.
    pub fn visit(
        &mut self,
        draw: usize,
        order: &[DimId],
        take: impl FnMut(usize, f64),
    ) -> Result<()> {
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
        if is_finite { Ok(()) } else { Err(Stop::NotFinite(draw)) }
    }
}
