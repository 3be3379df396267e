//! The processes that `mpirun` has started.

use std::fmt;
use std::ops::Range;
use std::panic::AssertUnwindSafe;

use mpi::collective::{CommunicatorCollectives, SystemOperation};
use mpi::datatype::PartitionMut;
use mpi::environment::Universe;
use mpi::topology::Communicator;
use mpi::{Count, Threading};
use sumout_model::{Data, ErrorKind, Place, Ranks, Result, Shard, Transport, new_error, sharded};

/// The processes of an MPI job, or *ranks*, each of which has its own rows of one plate. It needs the
/// feature `mpi`.
///
/// Every rank runs the same program. Each call that builds, steps, samples, scores or saves is made
/// by all of them, and if it fails on one, it gives the same error on all. Calls that only read, such
/// as `value` and `marginals`, are each rank's own.
///
/// ```no_run
/// use sumout::{Cluster, prelude::*};
///
/// fn model(m: &Trace) {
///     let rows = m.plate("rows", ..);
///     let mean = m.sample("mean", Normal::new(0.0, 10.0));
///     rows.observe("y", Normal::new(mean, 1.0), m.input("y", rows));
/// }
///
/// let cluster = Cluster::join()?;
/// let ys: Vec<f64> = cluster.share(1_000_000).map(|row| (row % 7) as f64).collect();
/// let data = cluster.shard("rows", Data::new().with("y", ys));
/// let mut fit = Svi::new(model, AutoNormal::new()).fit(&data)?;
/// if cluster.rank() == 0 {
///     println!("{}", fit.posterior().summary()?);
/// }
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Cluster {
    ranks: Ranks,
    rank_on_machine: usize,
}

/// MPI ends when this is dropped.
struct Mpi(AssertUnwindSafe<Universe>);

impl fmt::Debug for Mpi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("MPI")
    }
}

impl Transport for Mpi {
    fn sum(&self, own: &[f64], totals: &mut [f64]) {
        self.0.world().all_reduce_into(own, totals, SystemOperation::sum());
    }

    fn gather(&self, own: &[u8]) -> Vec<Vec<u8>> {
        let world = self.0.world();
        let mut lens: Vec<Count> = vec![0; world.size() as usize];
        world.all_gather_into(&(own.len() as Count), &mut lens[..]);
        let starts: Vec<Count> = (0..lens.len()).map(|rank| lens[..rank].iter().sum()).collect();
        let mut all: Vec<u8> = vec![0; lens.iter().sum::<Count>() as usize];
        world.all_gather_varcount_into(
            own,
            &mut PartitionMut::new(&mut all[..], &lens[..], &starts[..]),
        );
        starts
            .iter()
            .zip(&lens)
            .map(|(&start, &len)| all[start as usize..][..len as usize].to_vec())
            .collect()
    }
}

impl Cluster {
    /// Starts MPI, which a process can do once. It ends when this, and all that was built on its
    /// data, has been dropped on every rank. Without `mpirun`, the job has one rank.
    pub fn join() -> Result<Self> {
        let Some((universe, _)) = mpi::initialize_with_threading(Threading::Serialized) else {
            let message: &str =
                "this process has started MPI already; join once, and clone the `Cluster`";
            return new_error(ErrorKind::InvalidSetting, message).fail();
        };
        let world = universe.world();
        let machine = world.split_shared(world.rank());
        let rank_on_machine: usize = machine.rank() as usize;
        let place = Place {
            rank: world.rank() as usize,
            others: world.size() as usize - 1,
            has_neighbours: machine.size() > 1,
        };
        drop(machine);
        Ok(Self {
            ranks: Ranks::new(place, Box::new(Mpi(AssertUnwindSafe(universe)))),
            rank_on_machine,
        })
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.ranks.place().rank
    }

    /// How many processes there are.
    pub fn ranks(&self) -> usize {
        self.ranks.place().others + 1
    }

    /// Its number among those on its machine, as for `Device::Cuda`.
    pub fn rank_on_machine(&self) -> usize {
        self.rank_on_machine
    }

    /// This rank's share of so many `rows`, if they are divided evenly and in order.
    pub fn share(&self, rows: usize) -> Range<usize> {
        let before = |rank: usize| (rows as u128 * rank as u128 / self.ranks() as u128) as usize;
        before(self.rank())..before(self.rank() + 1)
    }

    /// Marks `data` as having this rank's own rows of `plate`, which may be none. Each input that
    /// does not lie along it must be the same on all ranks.
    pub fn shard<'a>(&self, plate: &str, data: Data<'a>) -> Data<'a> {
        sharded(&data, Some(Shard::new(plate.into(), &self.ranks)))
    }

    /// Replaces `numbers` by their sums over the ranks, as for a mean to centre a predictor by. Every
    /// rank calls it, with as many.
    pub fn sum(&self, numbers: &mut [f64]) -> Result<()> {
        self.ranks.sum("in `Cluster::sum`", numbers);
        self.ranks.settle(Ok(()))
    }
}
