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

#[derive(Clone, Copy)]
struct Node {
    slope: f32,
    /// The root that it descends from.
    root: usize,
}

impl Roots {
    /// A node whose slope is near its parent's, and well inside its root's bounds.
    fn child(&self, rng: &mut StdRng, parent: Node) -> Node {
        let root = parent.root;
        let noise: f32 = rng.sample(StandardNormal);
        let slope = parent.slope + self.scale[root] * noise;
        Node { slope: slope.clamp(self.low[root] + 0.1, self.high[root] - 0.1), root }
    }
}

/// `count` random positions below `end`.
fn indices(rng: &mut StdRng, count: usize, end: usize) -> Vec<u32> {
    (0..count).map(|_| rng.random_range(0..end as u32)).collect()
}

impl Tree {
    pub fn new(rng: &mut StdRng, roots: &Roots, levels: &[usize], rows: usize) -> Self {
        let mut nodes = vec![
            Node { slope: -0.5, root: 0 },
            Node { slope: 0.3, root: 1 },
            Node { slope: 1.0, root: 2 },
        ];
        let mut parents = Vec::new();
        for &size in &levels[1..] {
            let own = indices(rng, size, nodes.len());
            nodes = own.iter().map(|&parent| roots.child(rng, nodes[parent as usize])).collect();
            parents.push(own);
        }
        let slopes: Vec<f32> = nodes.into_iter().map(|node| node.slope).collect();
        let leaf = indices(rng, rows, slopes.len());
        let x: Vec<f32> = rng.sample_iter(StandardNormal).take(rows).collect();
        let mut y = Vec::with_capacity(rows);
        for (&leaf, x) in leaf.iter().zip(&x) {
            let noise: f32 = rng.sample(StandardNormal);
            y.push(slopes[leaf as usize] * x + NOISE * noise);
        }
        Self { parents, slopes, leaf, x, y }
    }
}
