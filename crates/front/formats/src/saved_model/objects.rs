//! Finds what the checkpoint holds for each variable and table through the object graph, as `tf.saved_model.load` does.
//!
//! A TF2 model records the Python objects that it was saved from, and so does its checkpoint. Three steps lead from a
//! node to its value:
//!
//! 1. A signature is a call, such as `f(x, dense/kernel)`. The object graph says that `f` captures object 38, so that
//!    is what the node `dense/kernel` stands for.
//! 2. The names `layers`, `1` and `kernel` lead from the root to object 38. The same names lead to an object of the
//!    checkpoint, whatever its number is there.
//! 3. That object has the key of the value.
//!
//! The saver's graph cannot replace this. A model need not have one, and that of Keras 3 restores copies of the
//! variables, which no signature reads.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use tenrace_ir::Attr;
use tenrace_tensor::{Result, bail};

use super::folder::Folder;
use super::restore::Restored;
use crate::checkpoint::{Checkpoint, Stored};
use crate::graph::Nodes;
use crate::proto::{self, NodeDef, SavedObject, SavedObjectGraph, TrackableObject, TrackableObjectGraph};

/// The key under which a checkpoint holds its own objects.
const OBJECTS_KEY: &str = "_CHECKPOINTABLE_OBJECT_GRAPH";
/// The attribute of a variable that holds its value.
const VARIABLE_VALUE: &str = "VARIABLE_VALUE";
pub const ROOT: u32 = 0;

/// The variables and tables that the calls among `nodes` capture, as far as the checkpoint has them.
pub fn restored<'a>(model: &SavedObjectGraph, nodes: &Nodes<'a>, folder: &mut Folder) -> Result<Restored<'a>> {
    let mut found = Restored::default();
    let captures = captures(model, nodes)?;
    if !captures.iter().any(|(node, _)| may_hold_state(node)) {
        return Ok(found);
    }
    let checkpoint = folder.checkpoint()?;
    if !checkpoint.contains(OBJECTS_KEY) {
        return Ok(found);
    }
    let saved = read_objects(checkpoint)?;
    let counterparts = match_objects(&model.nodes, &saved.nodes);
    for (node, id) in captures {
        let Some(object) = counterparts.get(&id).and_then(|&id| saved.nodes.get(id as usize)) else { continue };
        for attribute in &object.attributes {
            let key = &attribute.checkpoint_key;
            let table = ["keys", "values"].map(|part| Stored::whole(format!("{key}-{part}")));
            if node.is_variable() && attribute.name == VARIABLE_VALUE {
                found.variables.push((node, Some(Stored::whole(key.clone()))));
            } else if table.iter().all(|part| checkpoint.contains(&part.key)) {
                found.tables.push((node, table));
            }
        }
    }
    Ok(found)
}

/// Constants, assets and static tables need no checkpoint. A call may make a table of any kind.
fn may_hold_state(node: &NodeDef) -> bool {
    node.is_variable() || node.is_call() || node.op.contains("Mutable")
}

fn read_objects(checkpoint: &mut Checkpoint) -> Result<TrackableObjectGraph> {
    let tensor = checkpoint.tensor(OBJECTS_KEY, "")?;
    let [bytes] = tensor.strings()? else { bail!("the checkpoint's '{OBJECTS_KEY}' is not one string") };
    proto::decode(bytes.clone().into(), "checkpoint's object graph")
}

/// Each node that a call passes for a captured object, once, with the number of that object.
pub fn captures<'a>(model: &SavedObjectGraph, nodes: &Nodes<'a>) -> Result<Vec<(&'a NodeDef, u32)>> {
    let mut captures = Vec::new();
    let mut seen = HashSet::default();
    for call in nodes.all.iter().filter(|node| node.is_call()) {
        let callee = call.get("f").map_err(|error| call.blame(error))?;
        let Some(Attr::Symbol(name) | Attr::Func(name, _)) = callee else { continue };
        let Some(function) = model.concrete_functions.get(&*name) else { continue };
        let operands = Vec::from_iter(call.operands());
        let Some(first) = operands.len().checked_sub(function.bound_inputs.len()) else {
            bail!("node '{}' has fewer inputs than its function '{name}' captures; save the model again", call.name);
        };
        for (operand, &id) in operands[first..].iter().zip(&function.bound_inputs) {
            if seen.insert(operand.node) {
                captures.push((nodes.get(operand.node).map_err(|error| call.blame(error))?, id));
            }
        }
    }
    Ok(captures)
}

/// For each object of the model, the one of the checkpoint that the same names lead to. The shortest path counts.
fn match_objects(model: &[SavedObject], saved: &[TrackableObject]) -> HashMap<u32, u32> {
    let mut counterparts = HashMap::from_iter([(ROOT, ROOT)]);
    let mut pending = VecDeque::from([(ROOT, ROOT)]);
    let mut optimizers = Vec::new();
    while let Some((id, saved_id)) = pending.pop_front() {
        let (Some(object), Some(counterpart)) = (model.get(id as usize), saved.get(saved_id as usize)) else {
            continue;
        };
        let by_name: HashMap<&str, u32> =
            counterpart.children.iter().map(|child| (&*child.local_name, child.node_id)).collect();
        for child in &object.children {
            if let Some(&saved_child) = by_name.get(&*child.local_name)
                && !counterparts.contains_key(&child.node_id)
            {
                counterparts.insert(child.node_id, saved_child);
                pending.push_back((child.node_id, saved_child));
            }
        }
        if !object.slot_variables.is_empty() {
            optimizers.push((object, counterpart));
        }
    }
    for (optimizer, counterpart) in optimizers {
        match_slots(optimizer, counterpart, &mut counterparts);
    }
    counterparts
}

/// An optimiser's slot is no object's child. It is known by its name and by the variable that it belongs to.
fn match_slots(optimizer: &SavedObject, saved: &TrackableObject, counterparts: &mut HashMap<u32, u32>) {
    let mut saved_slots = HashMap::default();
    for slot in &saved.slot_variables {
        saved_slots.insert((slot.original_variable_node_id, &*slot.slot_name), slot.slot_variable_node_id);
    }
    for slot in &optimizer.slot_variables {
        if let Some(&variable) = counterparts.get(&slot.original_variable_node_id)
            && let Some(&saved_slot) = saved_slots.get(&(variable, &*slot.slot_name))
        {
            counterparts.insert(slot.slot_variable_node_id, saved_slot);
        }
    }
}
