//! Counter-based random numbers: a draw is a pure function of the seed, the step, its stream and
//! its element's position (row-major, dimensions in their order of creation), so no schedule can
//! change it.

use crate::Noise;

/// What the draws of one run, or of one stream in it, depend on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Key([u32; 2]);

impl Key {
    /// The key of step `step` of the fit with seed `seed`.
    pub fn new(seed: u64, step: u64) -> Self {
        Self(Self([seed as u32, (seed >> 32) as u32]).bits(step))
    }

    /// Its two words.
    pub fn words(self) -> [u32; 2] {
        self.0
    }

    /// The key of one stream.
    pub fn stream(self, stream: u32) -> Self {
        Self(self.bits(stream.into()))
    }

    /// 64 random bits: Threefry-2x32 with 20 rounds (Salmon et al., 2011), which needs nothing but
    /// 32-bit additions, rotations and exclusive ors.
    #[inline(always)]
    pub fn bits(self, counter: u64) -> [u32; 2] {
        let Self([first, second]) = self;
        let third = first ^ second ^ 0x1bd1_1bda;
        let even = [13, 15, 26, 6];
        let odd = [17, 29, 16, 24];
        let state =
            [(counter as u32).wrapping_add(first), ((counter >> 32) as u32).wrapping_add(second)];
        let state = four_rounds(state, even, [second, third.wrapping_add(1)]);
        let state = four_rounds(state, odd, [third, first.wrapping_add(2)]);
        let state = four_rounds(state, even, [first, second.wrapping_add(3)]);
        let state = four_rounds(state, odd, [second, third.wrapping_add(4)]);
        four_rounds(state, even, [third, first.wrapping_add(5)])
    }

    /// The draw for one element of this stream; normals by the Box-Muller transform.
    pub fn draw(self, noise: Noise, element: u64) -> f64 {
        let [first, second] = self.bits(element);
        match noise {
            Noise::Uniform => coarse_uniform(second).into(),
            Noise::Normal => {
                let fine_uniform = (f64::from(first >> 1) + 0.5) * FINE_STEP;
                let radius = (-2.0 * fine_uniform.ln()).sqrt();
                let angle = std::f64::consts::PI * (f64::from(coarse_uniform(second)) - 0.5);
                radius * angle.sin()
            }
        }
    }
}

/// The spacing of the 31-bit uniform behind a normal's radius, which lets it reach 6.6.
pub const FINE_STEP: f64 = 1.0 / (1u64 << 31) as f64;

/// A uniform that is exact in f32 and is never 0 or 1.
#[inline(always)]
pub fn coarse_uniform(bits: u32) -> f32 {
    ((bits >> 9) as i32 as f32 + 0.5) / (1 << 23) as f32
}

#[inline(always)]
fn four_rounds([mut a, mut b]: [u32; 2], rotations: [u32; 4], subkey: [u32; 2]) -> [u32; 2] {
    for rotation in rotations {
        a = a.wrapping_add(b);
        b = b.rotate_left(rotation) ^ a;
    }
    [a.wrapping_add(subkey[0]), b.wrapping_add(subkey[1])]
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;

    use super::*;

    #[test]
    fn threefry_matches_the_published_vectors() {
        assert_eq!(Key([0, 0]).bits(0), [0x6b20_0159, 0x99ba_4efe]);
        assert_eq!(Key([u32::MAX; 2]).bits(u64::MAX), [0x1cb9_96fc, 0xbb00_2be7]);
    }

    #[test]
    fn normals_have_the_first_four_moments() {
        let key = Key::new(1, 2).stream(3);
        let n = 200_000;
        for (power, mean, variance) in
            [(1, 0.0, 1.0), (2, 1.0, 2.0), (3, 0.0, 15.0), (4, 3.0, 96.0)]
        {
            let moment =
                (0..n).map(|i| key.draw(Noise::Normal, i).powi(power)).sum::<f64>() / n as f64;
            let standard_error = f64::sqrt(variance / n as f64);
            assert_abs_diff_eq!(moment, mean, epsilon = 4.0 * standard_error);
        }
    }
}
