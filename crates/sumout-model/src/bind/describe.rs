//! Shapes and positions, as error messages give them.

use sumout_ir::{DimId, Graph, Sizes, row_major};

/// The position along each of `order` of element number `element`.
pub fn position(
    graph: &Graph,
    order: &[DimId],
    sizes: &Sizes,
    element: usize,
) -> Vec<(String, usize)> {
    let along = |&dim: &DimId| {
        (graph.dim_name(dim).into(), element / row_major(order, sizes, dim) % sizes[dim])
    };
    order.iter().map(along).collect()
}

/// "`rows` 100 × `features` 3".
pub fn shape(graph: &Graph, order: &[DimId], sizes: &Sizes) -> String {
    let parts: Vec<String> =
        order.iter().map(|&dim| format!("`{}` {}", graph.dim_name(dim), sizes[dim])).collect();
    if parts.is_empty() { "no dimensions".into() } else { parts.join(" × ") }
}
