//! The helpers of each family of rules.

mod array;
mod color;
mod conv;
pub(crate) mod diagonal;
mod einsum;
mod fake_quant;
mod fused;
mod gather;
mod gradient;
mod kernels;
mod lite;
mod math;
mod matmul;
mod nn;
mod optimizer;
mod pool;
mod quantize;
mod recurrent;
mod recurrent_gradient;
mod reduce;
mod reorder;
mod resize;
mod scatter;
mod search;
mod segment;
mod slice;
mod special;
mod state;
mod top_k;
mod uniform;
mod warp;
mod winners;
mod xla;

pub use reduce::all_reduce;
pub(crate) use scatter::place_type;
pub use top_k::may_lower_top_k;
