//! Seeded data. The generator is written out, because stored references depend on its every number
//! and a library's may change between versions.

use std::f64::consts::TAU;

/// SplitMix64 (Steele, Lea and Flood, 2014), with its seed.
pub struct Random(pub u64);

impl Random {
    /// Between 0 and 1, and neither.
    pub fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut bits: u64 = self.0;
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^= bits >> 31;
        ((bits >> 12) as f64 + 0.5) / (1u64 << 52) as f64
    }

    pub fn normal(&mut self) -> f64 {
        let radius: f64 = (2.0 * self.exponential()).sqrt();
        radius * (TAU * self.uniform()).cos()
    }

    pub fn normals(&mut self, count: usize) -> Vec<f64> {
        (0..count).map(|_| self.normal()).collect()
    }

    pub fn exponential(&mut self) -> f64 {
        -self.uniform().ln()
    }

    pub fn logistic(&mut self) -> f64 {
        let share: f64 = self.uniform();
        (share / (1.0 - share)).ln()
    }

    /// A gamma variate of mean 1.
    pub fn gamma(&mut self, shape: u32) -> f64 {
        (0..shape).map(|_| self.exponential()).sum::<f64>() / f64::from(shape)
    }

    pub fn poisson(&mut self, rate: f64) -> f64 {
        let mut count: f64 = 0.0;
        let mut clock: f64 = self.exponential();
        while clock < rate {
            count += 1.0;
            clock += self.exponential();
        }
        count
    }
}
