//! Which elements of a result are computed from elements that have no value. NaN cannot say that,
//! since a comparison or a lookup turns it into an ordinary number.
//!
//! ```text
//! result      select(c, table[index], 0)
//! undefined   select(c, index is undefined, false)
//! ```

use rustc_hash::FxHashMap;

use crate::{Binary, Graph, NodeId, Op, Signature, Ty, Unary};

impl Graph {
    /// For each of `roots`, where it is undefined, if each key of `gaps` is so where its value
    /// holds.
    pub fn undefined(&mut self, roots: &[NodeId], gaps: &FxHashMap<NodeId, NodeId>) -> Vec<NodeId> {
        self.undefined_knowing(roots, gaps, &|_| true)
    }

    /// Like [`Graph::undefined`], but from the data alone: where the answer would depend on
    /// anything else, it is yes.
    pub fn may_be_undefined(
        &mut self,
        roots: &[NodeId],
        gaps: &FxHashMap<NodeId, NodeId>,
    ) -> Vec<NodeId> {
        let fixed = self.fixed_by_data(if gaps.is_empty() { &[] } else { roots });
        self.undefined_knowing(roots, gaps, &|node| fixed[&node])
    }

    /// Like [`Graph::may_be_undefined`], but from anything that is no random draw.
    pub fn undefined_at_any_draw(
        &mut self,
        roots: &[NodeId],
        gaps: &FxHashMap<NodeId, NodeId>,
    ) -> Vec<NodeId> {
        let cone = self.cone(if gaps.is_empty() { &[] } else { roots });
        let is_drawn = self.downstream(&cone, |node| matches!(self[node].op, Op::Random(..)));
        self.undefined_knowing(roots, gaps, &|node| !is_drawn[&node])
    }

    fn undefined_knowing(
        &mut self,
        roots: &[NodeId],
        gaps: &FxHashMap<NodeId, NodeId>,
        is_known: &dyn Fn(NodeId) -> bool,
    ) -> Vec<NodeId> {
        let never = self.typed_constant(0.0, Ty::Bool);
        let is_gap = |node: NodeId| gaps.contains_key(&node);
        let mut cone = self.cone_until(roots, |node| gaps.is_empty() || is_gap(node));
        let is_open = |node: &NodeId| gaps.get(node).is_some_and(|&flag| flag != never);
        let reads_gap = |node: NodeId| self.sources(node).any(|source| is_open(&source));
        let is_affected = self.downstream(&cone, reads_gap);
        cone.retain(|node| is_affected[node]);

        let mut flags = gaps.clone();
        let flag_of = |flags: &FxHashMap<NodeId, NodeId>, node: NodeId| {
            flags.get(&node).copied().unwrap_or(never)
        };
        for &node in &cone {
            let of_args: Vec<NodeId> =
                self[node].args.iter().map(|&arg| flag_of(&flags, arg)).collect();
            flags.insert(node, self.undefined_given(node, &of_args, is_known));
        }
        for &node in &cone {
            if let Some(next) = self.next_of(node) {
                self.bind(flags[&node], flag_of(&flags, next));
            }
        }
        roots.iter().map(|&root| flag_of(&flags, root)).collect()
    }

    /// Where `node` is undefined, given where each of its arguments is. It may use the values of
    /// those that are known.
    fn undefined_given(
        &mut self,
        node: NodeId,
        flags: &[NodeId],
        is_known: &dyn Fn(NodeId) -> bool,
    ) -> NodeId {
        let Signature { op, dims, .. } = Signature::clone(&self[node]);
        let args = self[node].args.clone();
        let parts = match op {
            Op::Carry(time, _) => return self.carry(time, flags[0], &dims),
            // NaN in place of a value that fails a check does not make that value whole.
            Op::Select if self.as_constant(args[2]).is_some_and(f64::is_nan) => flags.to_vec(),
            Op::Select if is_known(args[0]) => {
                vec![flags[0], self.select(args[0], flags[1], flags[2])]
            }
            // The test for NaN has an answer for any element.
            Op::Binary(Binary::Equal) if args[0] == args[1] => Vec::new(),
            // A product with 0 is a common way to leave a value out.
            Op::Binary(Binary::Mul | Binary::MulOrZero | Binary::And) => {
                let mut parts = vec![self.all_of(flags)];
                for (&flag, &other) in flags.iter().zip(args.iter().rev()) {
                    parts.push(if is_known(other) {
                        self.where_not_zero(flag, other)
                    } else {
                        flag
                    });
                }
                parts
            }
            Op::Binary(Binary::Or) if args.iter().all(|&arg| is_known(arg)) => {
                let mut parts = vec![self.all_of(flags)];
                for (&flag, &other) in flags.iter().zip(args.iter().rev()) {
                    let is_open = self.not(other);
                    parts.push(self.binary(Binary::And, flag, is_open));
                }
                parts
            }
            Op::Reduce(_, over) | Op::Contract(_, over) => {
                flags.iter().map(|&flag| self.any(flag, &over)).collect()
            }
            Op::Matrix(_, square) => {
                flags.iter().map(|&flag| self.any(flag, &square.sides())).collect()
            }
            Op::External(..) => {
                let mixed = self.mixed_dims(node, 0);
                flags.iter().map(|&flag| self.any(flag, &mixed)).collect()
            }
            Op::Gather(_) | Op::Shift { .. } | Op::Scatter { .. }
                if !args[1..].iter().all(|&index| is_known(index)) =>
            {
                let moved = self.mixed_dims(node, 0);
                let mut parts = vec![self.any(flags[0], &moved)];
                parts.extend(flags[1..].iter().map(|&flag| self.anywhere_but(flag, &dims)));
                parts
            }
            Op::Rename { .. } | Op::Gather(_) => {
                let moved = self.apply(&op, &[&flags[..1], &args[1..]].concat());
                [&[moved], &flags[1..]].concat()
            }
            Op::Shift { .. } | Op::Scatter { .. } => {
                let counts = self.to_float(flags[0]);
                let moved = self.apply(&op, &[&[counts], &args[1..]].concat());
                let mut parts = vec![self.is_positive(moved)];
                for &flag in &flags[1..] {
                    parts.push(self.any(flag, &self[flag].dims.clone()));
                }
                parts
            }
            _ => flags.to_vec(),
        };
        self.any_of(&parts)
    }

    fn where_not_zero(&mut self, flag: NodeId, x: NodeId) -> NodeId {
        let number = self.to_float(x);
        let is_zero = self.with_number(Binary::Equal, number, 0.0);
        let is_not_zero = self.unary(Unary::Not, is_zero);
        self.binary(Binary::And, flag, is_not_zero)
    }
}
