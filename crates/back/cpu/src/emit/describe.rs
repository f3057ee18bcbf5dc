//! What profiles and dumps say about a kernel.

use tenrace_prims::Prim;

use crate::arithmetic::full_name;
use crate::nests::{Access, Nest, Term};
use crate::schedule::kernel::Kernel;
use crate::schedule::tiling::{Tiling, column_loop};

/// What a profile calls the kernel: its kind, its loops and its ops, as in `matmul 8x64/128 add,max`.
pub fn name(kernel: &Kernel) -> String {
    if let Kernel::Bands(bands) = kernel {
        let kind = if bands.skips_masked { "masked bands" } else { "bands" };
        return format!("{kind} of {}: {}", bands.height, Vec::from_iter(bands.stages.iter().map(name)).join(" | "));
    }
    let ops = ops(kernel);
    let (kind, loops) = match kernel {
        Kernel::Tiles(nest, tiling) if tiling.depthwise => ("depthwise", loops(nest)),
        Kernel::Tiles(nest, _) if nest.reduction_extents().len() > 1 => ("conv", loops(nest)),
        Kernel::Tiles(nest, _) => ("matmul", loops(nest)),
        Kernel::InputTransform(transform) => ("winograd-in", sizes(&[transform.patches.count(), transform.channels])),
        Kernel::OutputTransform(transform) => ("winograd-out", loops(&transform.epilogue)),
        Kernel::Loops { nests, .. } if nests.len() > 1 => ("rows", loops(&nests[0])),
        Kernel::Loops { nests, .. } if ops.is_empty() => ("copy", loops(&nests[0])),
        Kernel::Loops { nests, .. } => ("loop", loops(&nests[0])),
        Kernel::Relayout(relayout) => ("copy", format!("≤{}", relayout.layout.capacity())),
        Kernel::Bands(_) => unreachable!("it is named by its stages"),
    };
    if ops.is_empty() { format!("{kind} {loops}") } else { format!("{kind} {loops} {}", ops.join(",")) }
}

fn sizes(extents: &[usize]) -> String {
    extents.iter().map(usize::to_string).collect::<Vec<_>>().join("x")
}

/// An open loop shows its capacity, as in `≤16x384/384`.
fn loops(nest: &Nest) -> String {
    let list = |dims: std::ops::Range<usize>| {
        let extent = |dim: usize| format!("{}{}", if nest.open[dim].is_some() { "≤" } else { "" }, nest.extents[dim]);
        Vec::from_iter(dims.map(extent)).join("x")
    };
    match nest.reduction_extents() {
        [] => list(0..nest.parallel),
        _ => format!("{}/{}", list(0..nest.parallel), list(nest.parallel..nest.extents.len())),
    }
}

/// Each op of the kernel once, but for the product and the sum that tiles stand for.
fn ops(kernel: &Kernel) -> Vec<String> {
    let is_tiled = matches!(kernel, Kernel::Tiles(..));
    let mut ops: Vec<String> = Vec::new();
    for expr in kernel.nests().into_iter().flat_map(|nest| &nest.exprs) {
        let op = match &expr.term {
            Term::Map(Prim::Mul, _) if is_tiled && ops.is_empty() => continue,
            Term::Map(prim, _) => without_dialect(full_name(prim)).to_owned(),
            Term::Reduction(combine, _) if !is_tiled => format!("reduce-{}", combine.name()),
            Term::Load(address) if !address.is_direct() => "gather".to_owned(),
            _ => continue,
        };
        if !ops.contains(&op) {
            ops.push(op);
        }
    }
    ops
}

fn without_dialect(name: &str) -> &str {
    name.split_once('.').map_or(name, |(_, op)| op)
}

/// Two for each product of a tile, padding included; otherwise one for each op.
pub fn flops(kernel: &Kernel) -> u64 {
    match kernel {
        Kernel::Tiles(nest, _) => return 2 * nest.iterations() as u64,
        Kernel::Bands(bands) => return bands.stages.iter().map(flops).sum(),
        _ => {}
    }
    let mut flops = 0;
    for nest in kernel.nests() {
        let ops = nest.exprs.iter().filter(|expr| matches!(expr.term, Term::Map(..) | Term::Reduction(..))).count();
        flops += nest.iterations() as u64 * ops as u64;
    }
    flops
}

/// Roughly, the bytes that the kernel reads and writes.
pub fn traffic(kernel: &Kernel) -> u64 {
    let mut bytes = kernel.whole_operands().iter().map(|operand| operand.bytes as u64).sum();
    // The address of a packed factor does not show its columns.
    let packed = |nest: &Nest, tiling: &Tiling| {
        let strides = &tiling.right_factor(nest).at.strides;
        let moving = (0..nest.extents.len()).filter(|&dim| strides[dim] != 0 || dim == column_loop(nest));
        if tiling.packed {
            (tiling.right_bytes(nest) * moving.map(|dim| nest.extents[dim]).product::<usize>()) as u64
        } else {
            0
        }
    };
    if let Kernel::Tiles(nest, tiling) = kernel {
        bytes += packed(nest, tiling);
    }
    for nest in kernel.nests() {
        for access in nest.accesses() {
            bytes += elements_touched(nest, &access) * access.dtype.size() as u64;
        }
    }
    bytes
}

fn elements_touched(nest: &Nest, access: &Access) -> u64 {
    let at = &access.address.at;
    let moving_loops = nest.extents.iter().zip(&at.strides).filter(|(_, stride)| **stride != 0);
    let visits: u64 = moving_loops.map(|(&extent, _)| extent as u64).product();
    // Overlapping windows visit an element many times.
    let (low, high) = at.range(&nest.extents);
    if access.address.is_direct() && low < high { visits.min((high - low + 1) as u64) } else { visits }
}
