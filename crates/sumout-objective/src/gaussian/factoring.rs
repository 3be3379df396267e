//! Takes a node of some rows apart, into products of the rows' data and of values for their groups.
//!
//! ```text
//! y - (mu + slope at group × x)   =   y × 1  +  1 × -mu  +  x × -slope
//! ```

use rustc_hash::FxHashMap;
use sumout_ir::{Binary, Graph, NodeId, Op, Unary};

use super::parts::{at_position, combinations};
use super::place::Lifting;

/// How many operations may lie above a product.
const DEEPEST: u32 = 12;
/// The most products that a node is taken apart into.
pub const MOST_PRODUCTS: usize = 12;

#[derive(Clone, Copy)]
pub struct Product {
    /// Of the data alone.
    pub of_row: NodeId,
    pub of_group: NodeId,
}

pub struct Factoring<'a> {
    pub lifting: Lifting<'a>,
    known: FxHashMap<NodeId, Option<Vec<Product>>>,
}

impl<'a> Factoring<'a> {
    pub fn new(lifting: Lifting<'a>) -> Self {
        Self { lifting, known: FxHashMap::default() }
    }

    /// `node` as a sum of products, if it is a short one.
    pub fn products(&mut self, graph: &mut Graph, node: NodeId) -> Option<Vec<Product>> {
        self.search(graph, node, DEEPEST)
    }

    /// `node` as one product.
    pub fn product(&mut self, graph: &mut Graph, node: NodeId) -> Option<Product> {
        let [only] = self.products(graph, node)?[..] else { return None };
        Some(only)
    }

    fn search(&mut self, graph: &mut Graph, node: NodeId, depth: u32) -> Option<Vec<Product>> {
        if let Some(known) = self.known.get(&node) {
            return known.clone();
        }
        let one: NodeId = graph.constant(1.0);
        let found = if let Some(of_group) = self.lifting.lift(graph, node) {
            Some(vec![Product { of_row: one, of_group }])
        } else if graph.fixed_by_data(&[node])[&node] && graph[node].op != Op::Unary(Unary::Neg) {
            Some(vec![Product { of_row: node, of_group: one }])
        } else {
            let found = self.of_operation(graph, node, depth.checked_sub(1)?);
            found.filter(|products| products.len() <= MOST_PRODUCTS)
        };
        self.known.insert(node, found.clone());
        found
    }

    fn of_operation(
        &mut self,
        graph: &mut Graph,
        node: NodeId,
        depth: u32,
    ) -> Option<Vec<Product>> {
        let own = graph[node].clone();
        let mut all: Vec<Product> = Vec::new();
        match &own.op {
            Op::Unary(Unary::Neg) => all = self.negated(graph, own.args[0], depth)?,
            Op::Binary(Binary::Add) => {
                all.extend(self.search(graph, own.args[0], depth)?);
                all.extend(self.search(graph, own.args[1], depth)?);
            }
            Op::Binary(Binary::Sub) => {
                all.extend(self.search(graph, own.args[0], depth)?);
                all.extend(self.negated(graph, own.args[1], depth)?);
            }
            &Op::Binary(function @ (Binary::Mul | Binary::MulOrZero | Binary::Div)) => {
                let right: Vec<Product> = self.search(graph, own.args[1], depth)?;
                if function == Binary::Div && right.len() != 1 {
                    return None;
                }
                for a in self.search(graph, own.args[0], depth)? {
                    for b in &right {
                        let of_row: NodeId = graph.binary(function, a.of_row, b.of_row);
                        let of_group: NodeId = graph.binary(function, a.of_group, b.of_group);
                        all.push(Product { of_row, of_group });
                    }
                }
            }
            Op::Select if graph.fixed_by_data(&[own.args[0]])[&own.args[0]] => {
                for (holds, branch) in
                    [(own.args[0], own.args[1]), (graph.not(own.args[0]), own.args[2])]
                {
                    for product in self.search(graph, branch, depth)? {
                        let of_row: NodeId = graph.select_or(holds, product.of_row, 0.0);
                        all.push(Product { of_row, ..product });
                    }
                }
            }
            Op::Contract(function, over) => {
                for positions in combinations(graph, over, MOST_PRODUCTS)? {
                    let [a, b] = [own.args[0], own.args[1]].map(|factor| {
                        let at =
                            |node, &(dim, position): &_| at_position(graph, node, dim, position);
                        positions.iter().fold(factor, at)
                    });
                    let term: NodeId = graph.binary(*function, a, b);
                    all.extend(self.search(graph, term, depth)?);
                }
            }
            _ => return None,
        }
        all.retain(|product| graph.as_constant(product.of_group) != Some(0.0));
        Some(all)
    }

    fn negated(&mut self, graph: &mut Graph, node: NodeId, depth: u32) -> Option<Vec<Product>> {
        let products = self.search(graph, node, depth)?.into_iter();
        Some(products.map(|own| Product { of_group: graph.neg(own.of_group), ..own }).collect())
    }
}
