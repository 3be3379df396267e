//! Which kinds of shortcut a program has dropped, and when it tries each again.
//!
//! Waits are counted in steps, since a clock would make a seed's bits depend on the load. They grow
//! geometrically, so n steps plan again only about log n times.

/// Planning takes about as long as this many steps of a small model.
const FIRST_WAIT: u64 = 1024;
const GROWTH: u64 = 4;

/// The history of one kind of shortcut.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Doubt {
    /// How often it has been dropped.
    pub drops: u32,
    /// While it is dropped, the steps until it is tried again.
    pub wait: Option<u64>,
}

impl Doubt {
    /// The same, after one more misspeculation.
    #[must_use]
    pub fn dropped(self) -> Self {
        let wait: u64 = FIRST_WAIT.saturating_mul(GROWTH.saturating_pow(self.drops));
        Self { drops: self.drops.saturating_add(1), wait: Some(wait) }
    }
}

/// A doubt for each kind of shortcut that a program has.
pub(crate) struct Doubts(Vec<Doubt>);

impl Doubts {
    /// For a program of this many `versions`, with what a checkpoint has `saved`.
    pub fn new(versions: usize, saved: &[Doubt]) -> Self {
        assert!(versions.is_power_of_two(), "each kind of shortcut doubles the versions");
        let mut each: Vec<Doubt> = saved.to_vec();
        each.resize(versions.ilog2() as usize, Doubt::default());
        Self(each)
    }

    pub fn each(&self) -> &[Doubt] {
        &self.0
    }

    /// The version that lacks just the dropped kinds.
    pub fn version(&self) -> usize {
        self.0.iter().enumerate().map(|(kind, own)| usize::from(own.wait.is_some()) << kind).sum()
    }

    pub fn drop_kind(&mut self, kind: usize) {
        self.0[kind] = self.0[kind].dropped();
    }

    pub fn count_steps(&mut self, steps: u64) {
        for wait in self.0.iter_mut().filter_map(|doubt| doubt.wait.as_mut()) {
            *wait = wait.saturating_sub(steps);
        }
    }

    pub fn shortest_wait(&self) -> u64 {
        self.0.iter().filter_map(|doubt| doubt.wait).min().unwrap_or(u64::MAX)
    }

    /// Takes back each kind whose wait is over. Returns whether there was any.
    pub fn end_waits(&mut self) -> bool {
        let is_any_due: bool = self.shortest_wait() == 0;
        for doubt in &mut self.0 {
            doubt.wait = doubt.wait.filter(|&wait| wait > 0);
        }
        is_any_due
    }
}
