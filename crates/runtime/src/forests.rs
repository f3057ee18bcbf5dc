//! The ops of decision forests. A model's initialiser loads its forest from the assets, into a resource.

use std::path::Path;
use std::sync::OnceLock;

use tenrace_host::{Forest, Node};
use tenrace_ir::{Kind, Op, keys};
use tenrace_tensor::{Error, Result, Tensor, bail};

use crate::host::{accept, fixed};
use crate::state::{handle_to, resource};
use crate::{HostOp, Planner};

/// What the handle of a forest points to. It is filled once.
#[derive(Default)]
pub(crate) struct ForestSlot(OnceLock<Forest>);

fn forest(handle: &Tensor) -> Result<&Forest> {
    resource::<ForestSlot>(handle, "forest")?.0.get().ok_or_else(|| Error::broken("the forest has not been loaded"))
}

pub(crate) fn prepare(planner: &mut Planner, op: Op) -> Result<Option<Box<dyn HostOp>>> {
    let node = Node { graph: planner.graph, op };
    let code = match planner.graph.kind(op) {
        Kind::TfSimpleMLCreateModelResource => {
            fixed(move |[], call| Ok(vec![call.state.of(op, || handle_to(ForestSlot::default()))?]))
        }
        Kind::TfSimpleMLLoadModelFromPathWithHandle => {
            let prefix = node.get(keys::FILE_PREFIX)?;
            fixed(move |[handle, folder], call| {
                let [folder] = folder.strings()? else { bail!("`path` must be one string") };
                let Ok(folder) = str::from_utf8(folder).map(Path::new) else { bail!("`path` is not UTF-8") };
                let slot = resource::<ForestSlot>(&handle, "forest")?;
                if slot.0.get().is_none() {
                    let forest = Forest::load(&prefix, &|name| call.engine.files.read(&folder.join(name)))?;
                    slot.0.get_or_init(|| forest);
                }
                Ok(Vec::new())
            })
        }
        Kind::TfSimpleMLInferenceOpWithHandle => {
            let width = node.count(keys::DENSE_OUTPUT_DIM)?;
            fixed(move |[features @ .., handle]: [Tensor; 7], call| {
                forest(&handle)?.predict(&features, width, &call.engine.pool)
            })
        }
        Kind::TfSimpleMLInferenceLeafIndexOpWithHandle => {
            fixed(|[features @ .., handle]: [Tensor; 7], _| Ok(vec![forest(&handle)?.leaves(&features)?]))
        }
        _ => return Ok(None),
    };
    accept(node, code)
}
