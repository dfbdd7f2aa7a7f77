//! PTX and cubins.

mod call_graph;
mod cubin;
mod ptx;
mod tokens;

pub(crate) use cubin::read_cubin;
pub(crate) use ptx::read_ptx;

use crate::Argument;

/// NVIDIA's formats do not tell a pointer from any other value.
fn argument(offset: u64, size: u64) -> Argument {
    Argument { offset, size, kind: "by_value".to_owned() }
}

fn argument_size(arguments: &[Argument]) -> u64 {
    arguments.last().map_or(0, |last| last.offset.saturating_add(last.size))
}
