//! A tree of slopes, and rows that each belong to one of its leaves.

use rand::RngExt;
use rand::rngs::StdRng;
use rand_distr::StandardNormal;

pub const LEVELS: [usize; 5] = [3, 151, 576, 4587, 158_199];
pub const ROWS: usize = 2_100_000;
const NOISE: f32 = 0.5;

/// What each of the three roots passes on to its descendants.
pub struct Roots {
    pub low: [f32; 3],
    pub high: [f32; 3],
    pub scale: [f32; 3],
}

pub struct Tree {
    /// For each level but the first.
    pub parents: Vec<Vec<u32>>,
    /// The true slope of each leaf.
    pub slopes: Vec<f32>,
    pub leaf: Vec<u32>,
    pub x: Vec<f32>,
    pub y: Vec<f32>,
}

impl Tree {
    pub fn new(
        rng: &mut StdRng,
        Roots { low, high, scale }: &Roots,
        levels: &[usize],
        rows: usize,
    ) -> Self {
        let mut nodes = vec![(-0.5, 0), (0.3, 1), (1.0, 2)];
        let mut parents = Vec::new();
        for &size in &levels[1..] {
            let own: Vec<u32> =
                (0..size).map(|_| rng.random_range(0..nodes.len() as u32)).collect();
            let child = |&parent: &u32| {
                let (slope, root): (f32, usize) = nodes[parent as usize];
                (
                    (slope + scale[root] * rng.sample::<f32, _>(StandardNormal))
                        .clamp(low[root] + 0.1, high[root] - 0.1),
                    root,
                )
            };
            nodes = own.iter().map(child).collect();
            parents.push(own);
        }
        let slopes: Vec<f32> = nodes.into_iter().map(|node| node.0).collect();
        let leaf: Vec<u32> = (0..rows).map(|_| rng.random_range(0..slopes.len() as u32)).collect();
        let x: Vec<f32> = rng.sample_iter(StandardNormal).take(rows).collect();
        let y = leaf
            .iter()
            .zip(&x)
            .map(|(&leaf, x)| {
                slopes[leaf as usize] * x + NOISE * rng.sample::<f32, _>(StandardNormal)
            })
            .collect();
        Self { parents, slopes, leaf, x, y }
    }
}
