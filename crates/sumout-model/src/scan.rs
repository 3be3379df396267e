//! Sequences: scans along a plate, and rows of different lengths. A scan opens a carry for each
//! value of its state, traces its step once on those, and binds each carry to what the step
//! returns.
//!
//! ```text
//! before   time.scan(start, |level| level + x)
//! after    previous[time] = Carry(start, next: level),  level[time] = previous + x
//! ```

use sumout_ir::{DimId, Graph, NodeId, Time, Ty};

use crate::recorded::Range;
use crate::tracer::{Attempt, Entry, Tracer, attempt, make};
use crate::wording::quoted_dims;
use crate::{Constraint, ErrorKind, Plate, Value, new_error};

/// What a [`scan`](Plate::scan) carries: a [`Value`], or a tuple, array or vector of states.
///
/// ```
/// use sumout::{Expression, prelude::*};
///
/// let fibonacci = Expression::new(|m| {
///     let start = (Value::from(0.0), Value::from(1.0));
///     let (numbers, _) = m.plate("time", 6).scan(start, |(a, b)| (b, a + b));
///     numbers
/// });
/// assert_eq!(**fibonacci.evaluate(&Data::new())?.value(), [1.0, 1.0, 2.0, 3.0, 5.0, 8.0]);
/// # Ok::<(), sumout::Error>(())
/// ```
pub trait State: Clone {
    /// Visits its values, in a fixed order.
    #[doc(hidden)]
    fn values<'a>(&'a mut self, into: &mut Vec<&'a mut Value>);
}

impl State for Value {
    fn values<'a>(&'a mut self, into: &mut Vec<&'a mut Value>) {
        into.push(self);
    }
}

impl<S: State> State for Vec<S> {
    fn values<'a>(&'a mut self, into: &mut Vec<&'a mut Value>) {
        for part in self {
            part.values(into);
        }
    }
}

impl<S: State, const N: usize> State for [S; N] {
    fn values<'a>(&'a mut self, into: &mut Vec<&'a mut Value>) {
        for part in self {
            part.values(into);
        }
    }
}

macro_rules! tuples {
    ($(($($part:ident $at:tt),*))*) => {$(
        impl<$($part: State),*> State for ($($part,)*) {
            fn values<'a>(&'a mut self, into: &mut Vec<&'a mut Value>) {
                $(self.$at.values(into);)*
            }
        }
    )*};
}

tuples! { (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) }

fn values_of(state: &mut impl State) -> Vec<&mut Value> {
    let mut values = Vec::new();
    state.values(&mut values);
    values
}

/// A carry, and the value that it takes to the next step.
#[derive(Clone, Copy)]
struct Loop<T> {
    carry: T,
    next: T,
}

impl Plate {
    /// The same plate, of which each row has only its first `lengths` positions. Sites beyond them
    /// are masked, so padding may hold anything.
    #[track_caller]
    pub fn lengths(self, lengths: Value) -> Plate {
        let is_valid = Constraint::Count.contains(lengths) & lengths.le(self.dim.size());
        self.dim.require("length", lengths, is_valid, "a whole number, at most the padded size");
        self.dim.require_exact_positions();
        self.dim.require_order();
        let shortest =
            if let Some(earlier) = self.lengths { earlier.minimum(lengths) } else { lengths };
        let is_within: Value = self.dim.positions().lt(lengths);
        attempt(|tracer| Ok(tracer.within_lengths.insert(tracer.dim(self.dim)?, is_within)));
        Plate { scope: self.mask(is_within), lengths: Some(shortest), ..self }
    }

    /// The same plate, which scans run along in the other direction, from each row's own last
    /// position.
    pub fn reversed(self) -> Plate {
        Plate { backwards: !self.backwards, ..self }
    }

    #[track_caller]
    fn length(self) -> Value {
        if let Some(lengths) = self.lengths { lengths } else { self.dim.size() }
    }

    /// Whether each position is the one that a scan starts its row at.
    #[track_caller]
    pub fn is_first(self) -> Value {
        self.dim.require_exact_positions();
        self.dim.require_order();
        let positions = self.dim.positions();
        let first = if self.backwards { self.length() - 1.0 } else { 0.0.into() };
        positions.eq(first)
    }

    /// Whether each position is the one that a scan ends its row at.
    #[track_caller]
    pub fn is_last(self) -> Value {
        self.reversed().is_first()
    }

    /// `x` at each row's last step, or 0 for an empty row.
    #[track_caller]
    pub fn last(self, x: Value) -> Value {
        (self.is_last() & self.length().gt(0.0)).select(x, 0.0).sum(self)
    }

    /// Runs `step` along this plate, giving it the state that the step before returned, or `start`.
    /// Returns the state after each step; beyond a row's length, its numbers are 0.
    ///
    /// `step` is traced once. Inside it, a value that has this plate's dimension stands for its
    /// element at the current step, and the plate's sites are sampled once a step.
    ///
    /// A state keeps the kind and the dimensions of its start, and gains those of the plates. Start
    /// a vector with `Value::from(0.0).broadcast(hidden)`, a categorical site with
    /// [`Dim::index`](crate::Dim::index), and a Bernoulli site with `Value::from(false)`. A
    /// discrete site that is carried is summed out in time linear in the length.
    #[track_caller]
    pub fn scan<S: State>(self, start: S, step: impl FnOnce(S) -> S) -> S {
        self.dim.require_exact_positions();
        self.dim.require_order();
        let mut before = start;
        let mut carries: Vec<Value> = Vec::new();
        for value in values_of(&mut before) {
            let carry = make(|tracer| tracer.open_carry(self, *value));
            carries.push(carry);
            // Going backwards, a short row's padding comes first.
            *value = if self.backwards && self.lengths.is_some() {
                self.is_first().select(carry_kind(*value), carry)
            } else {
                carry
            };
        }
        attempt(|tracer| tracer.dim(self.dim).map(|dim| tracer.open_scans.push(dim)));
        let mut after = step(before);
        attempt(|tracer| Ok(tracer.open_scans.pop()));
        let nexts = values_of(&mut after);
        if nexts.len() != carries.len() {
            let message = format!(
                "this scan starts with {} values, but its step returns {}",
                carries.len(),
                nexts.len()
            );
            attempt::<()>(|_| new_error(ErrorKind::InvalidValue, message).fail());
        }
        let mut loops: Vec<Loop<Value>> = Vec::new();
        for (value, carry) in nexts.into_iter().zip(carries) {
            let mut next = make(|tracer| tracer.like_carry(carry, *value));
            let ty = attempt(|tracer| Ok(tracer.record.graph[tracer.entry(carry)?.node].ty));
            if ty == Some(Ty::Float)
                && let Some(lengths) = self.lengths
            {
                next = self.dim.positions().lt(lengths).select(next, 0.0);
            }
            *value = next;
            loops.push(Loop { carry, next });
        }
        attempt(|tracer| tracer.close_carries(self, &loops));
        after
    }
}

/// `start` as it is carried: a Bernoulli site as a condition.
#[track_caller]
fn carry_kind(start: Value) -> Value {
    make(|tracer| tracer.carried(start))
}

impl Tracer {
    fn carried(&mut self, start: Value) -> Attempt<Entry> {
        match self.entry(start)? {
            Entry { range: Some(Range::Binary), .. } => self.condition(start),
            other => Ok(other),
        }
    }

    fn open_carry(&mut self, plate: Plate, start: Value) -> Attempt<Entry> {
        let start = self.carried(start)?;
        let time = Time { dim: self.dim(plate.dim)?, backwards: plate.backwards };
        if start.dims.has(time.dim) {
            let message = format!(
                "the start of this scan varies along `{}` itself; give each row one start",
                self.record.graph.dim_name(time.dim)
            );
            return new_error(ErrorKind::DimensionMismatch, message).fail();
        }
        let mut dims = start.dims.union(&self.context(*plate)?.plates);
        if let Some(lengths) = plate.lengths {
            dims.absorb(&self.entry(lengths)?.dims);
        }
        let node = self.record.graph.carry(time, start.node, &dims);
        let values =
            if self.record.graph[node].ty == Ty::Bool { Some(Range::Binary) } else { start.range };
        if let Some(range) = values {
            self.record.finite_carries.push((node, range));
        }
        Ok(Entry { node, dims, range: start.range })
    }

    /// `next` in the form of `carry`.
    fn like_carry(&mut self, carry: Value, next: Value) -> Attempt<Entry> {
        let carry = self.entry(carry)?;
        let next = match self.record.graph[carry.node].ty {
            Ty::Float => self.number(next)?,
            Ty::Bool => self.condition(next)?,
            Ty::Index => self.entry(next)?,
        };
        if !self.same_range(carry.range, next.range) {
            let message = "this scan starts from an index, but its step returns something else; \
                return an index over the same dimension";
            return new_error(ErrorKind::InvalidValue, message).fail();
        }
        if !next.dims.within(&carry.dims) {
            let extra = quoted_dims(&self.record.graph, &next.dims.without(&carry.dims));
            let message = format!(
                "the step of this scan returns a state that varies along {extra}, but its start \
                 does not; `broadcast` the start"
            );
            return new_error(ErrorKind::DimensionMismatch, message).fail();
        }
        Ok(Entry { node: next.node, ..carry })
    }

    fn close_carries(&mut self, plate: Plate, values: &[Loop<Value>]) -> Attempt<()> {
        let time = self.dim(plate.dim)?;
        let mut loops: Vec<Loop<NodeId>> = Vec::new();
        for &Loop { carry, next } in values {
            loops.push(Loop { carry: self.entry(carry)?.node, next: self.entry(next)?.node });
        }
        let graph = &mut self.record.graph;
        check_body(graph, time, &loops)?;
        for Loop { carry, next } in loops {
            graph.bind(carry, next);
        }
        Ok(())
    }
}

/// Refuses a step that cannot run one position of `time` after another: one that reads its state at
/// other positions, or feeds it to an inner scan.
fn check_body(graph: &Graph, time: DimId, loops: &[Loop<NodeId>]) -> Attempt<()> {
    let Some(first) = loops.first() else { return Ok(()) };
    let nexts: Vec<NodeId> = loops.iter().map(|own| own.next).collect();
    // Nodes that are older than the carries cannot depend on them.
    let body = graph.cone_until(&nexts, |node| node < first.carry);
    let depends = graph.downstream(&body, |node| loops.iter().any(|own| own.carry == node));
    let depends_on_state = |node: NodeId| depends.get(&node) == Some(&true);
    let name = graph.dim_name(time);
    for &node in body.iter().filter(|&&node| depends_on_state(node)) {
        let message = if graph.is_open_factorisation(node) {
            format!(
                "a step of the scan along `{name}` factorises or solves with its state, along a \
                 dimension that the data size; give that dimension a fixed size"
            )
        } else if graph.next_of(node).is_some() {
            format!(
                "a scan inside the scan along `{name}` depends on its state; write the inner one \
                 as a Rust loop"
            )
        } else if graph.mixes_steps(node, time, depends_on_state) {
            format!(
                "a step of the scan along `{name}` combines its state from several steps; carry \
                 what later steps need"
            )
        } else {
            continue;
        };
        let error = new_error(ErrorKind::InvalidValue, message);
        return match graph.origin_of(node).location {
            Some(line) => error.at(line).fail(),
            None => error.fail(),
        };
    }
    Ok(())
}
