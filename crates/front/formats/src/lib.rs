//! Internal to tenrace: reads models into the graph IR, and writes them back.
//!
//! [`locate`] finds the model that a path stands for, and [`import`] hands it to the importer of its format.
//!
//! An imported module follows TensorFlow's MLIR conventions. A signature is a public function with
//! `tf_saved_model.exported_names`, whose arguments are inputs (`tf_saved_model.index_path`) or variables and assets
//! (`tf_saved_model.bound_input`). Each body is a `tf_executor.graph` with one island a node.

mod calling;
pub mod checkpoint;
pub mod derived;
pub mod export;
mod files;
mod graph;
mod graph_def;
mod importer;
mod keras;
mod locate;
mod mlir;
pub mod node;
pub mod node_text;
mod op_def;
pub mod output;
mod pbtxt;
mod proto;
pub mod quantized;
pub mod records;
pub mod remote;
mod saved_model;
pub mod serving;
pub mod snapshot;
pub mod stablehlo;
pub mod tflite;
mod unpack;

pub use crate::calling::{CALL, CALLING};
pub use crate::files::{decode_text, read_text};
pub use crate::graph::{CHECKPOINT_KEYS, USED_OUTPUTS, rewrites};
pub use crate::importer::{ImportOptions, import, import_with_checkpoint};
pub use crate::locate::{Located, locate, numbered_versions};
