//! Internal to tenrace: passes over TensorFlow graphs, and the pipeline that loads a model.
//!
//! A pass has one mode: the one that loading needs. Each takes time linear in the number of ops, and none recurses over
//! a chain of ops or calls. The modules are public so that `tfopt` can build tf-opt's variants from their pieces.

pub mod canonicalize;
pub mod control;
mod cse;
pub mod devices;
pub mod dilated;
mod driver;
pub mod edit;
pub mod effects;
pub mod executor;
pub mod expand;
pub mod fold;
mod functionalize;
pub mod inline;
pub mod optimize;
pub mod order;
pub mod pipeline;
pub mod shapes;
mod stabilize;
mod streams;
pub mod symbols;
mod trace;
pub mod transposes;
pub mod variables;
mod xla_meaning;

pub use canonicalize::{Cx, gather_constants, rewrite_greedily};
pub use driver::{Options, Pass, run, update_function_types};
pub use effects::Effects;
pub use fold::Folder;
pub use order::{Resource, control_dependencies};
pub use pipeline::{prepare, rewrites};
pub use streams::{Stream, Streams, Task, estimated_cost};
pub use trace::{record as record_fired_rule, take_fired_rules};
