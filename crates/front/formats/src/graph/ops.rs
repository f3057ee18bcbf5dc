//! One node as an op: its kind, its attributes and the types of its results.

use prost::Message;
use tenrace_ir::{Attr, Attrs, Kind, Name, NewOp, Type, rewriter};
use tenrace_tensor::Result;

use super::Library;
use crate::proto::{self, NodeDef};

/// Up to this version of GraphDef, a placeholder's shape of `[]` meant any shape.
const LAST_WITHOUT_SCALAR_PLACEHOLDERS: i32 = 21;
/// Attributes that only record what TensorFlow once inferred, or where it placed a node.
const DROPPED: &[&str] = &["_output_shapes", "_class"];
/// The shared name of a resource that is shared with nothing.
pub const ANONYMOUS: &str = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

/// What a node's meaning depends on, besides itself.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub library: &'a Library,
    /// The version of GraphDef that wrote the file.
    pub producer: i32,
    /// The library function that holds the node.
    pub function: Option<&'a str>,
}

/// A node's op, still without operands.
pub struct Converted<'a> {
    pub new: NewOp,
    /// The name of each group of results, and its size. Empty for an op that even TensorFlow does not declare.
    pub ports: Vec<(&'a str, usize)>,
}

/// The type of a result of an op that no table has.
pub fn unknown_type() -> Type {
    Type::unranked(Type::Opaque("?".into()))
}

/// The type of a handle to a variable that holds `held`.
pub fn handle_type(held: Type) -> Type {
    Type::ranked(Type::Resource([held].into()), &[])
}

/// Whether `node` is a variable of TF1's kind, which gives a reference and not a handle.
pub fn is_reference_variable(node: &NodeDef) -> bool {
    matches!(&*node.op, "Variable" | "VariableV2")
}

/// The IR's name for a GraphDef op. Old ops on references become their successors on resources.
fn op_name(op: &str) -> String {
    let plain = op.strip_prefix("Ref").unwrap_or(op);
    match op {
        _ if matches!(plain, "Switch" | "Merge" | "Enter" | "Exit") => format!("tf_executor.{plain}"),
        _ if plain == "NextIteration" => "tf_executor.NextIteration.Source".to_owned(),
        "LoopCond" | "ControlTrigger" | "_SwitchN" => format!("tf_executor.{op}"),
        "Variable" | "VariableV2" => "tf.VarHandleOp".to_owned(),
        "RefIdentity" => "tf.Identity".to_owned(),
        "PlaceholderV2" => "tf.Placeholder".to_owned(),
        _ if op.contains("Table") && Kind::from_name(&format!("tf.{op}V2")).is_some() => format!("tf.{op}V2"),
        _ => format!("tf.{op}"),
    }
}

/// Whether nodes of this op are imported as something else: as another op, as an input, or as a call.
pub fn rewrites(op: &str) -> bool {
    let (name, same) = (op_name(op), format!("tf.{op}"));
    name != same
        || matches!(op, "Placeholder" | "XlaCallModule")
        || on_resource(&NewOp::named(&name, &[], Vec::new())).is_some()
}

impl<'a> Context<'a> {
    pub fn convert(&self, node: &NodeDef) -> Result<Converted<'a>> {
        let mut new = NewOp::named(&op_name(&node.op), &[], Vec::new()).at(Some(node.name.as_str().into()));
        if new.kind == Kind::Unknown && self.library.contains(&node.op) {
            return self.legacy_call(node);
        }
        new.attrs = self.attrs(node, new.kind)?;
        if let Some(groups) = crate::derived::declared_results(&new) {
            let ports = groups.iter().map(|(name, types)| (*name, types.len())).collect();
            new.results = groups.into_iter().flat_map(|(_, types)| types).map(Type::unranked).collect();
            return Ok(Converted { new, ports });
        }
        if new.kind == Kind::Unknown
            && let Some(def) = self.library.ops.iter().find(|def| def.name == node.op)
        {
            return as_declared(new, def);
        }
        let groups = result_groups(&new)?;
        let ports = new.kind.info().results.iter().zip(&groups).map(|(port, group)| (port.name, group.len())).collect();
        new.results = groups.into_iter().flatten().map(Type::unranked).collect();
        if let (Some(declared), [only]) = (declared_type(&new), &mut new.results[..]) {
            *only = declared;
        }
        Ok(Converted { new, ports })
    }

    /// A node whose op is the name of a function.
    fn legacy_call(&self, node: &NodeDef) -> Result<Converted<'a>> {
        let callee = self.library.get(&node.op)?;
        let results = callee.outputs().map(|(_, dtype)| proto::element_type(dtype).map(Type::unranked));
        let new = NewOp::new(Kind::TfLegacyCall, &[], results.collect::<Result<_>>()?);
        let new = new.attr("f", Attr::Symbol(node.op.as_str().into())).at(Some(node.name.as_str().into()));
        Ok(Converted { new, ports: callee.outputs().map(|(name, _)| (name, 1)).collect() })
    }

    fn attrs(&self, node: &NodeDef, kind: Kind) -> Result<Attrs> {
        let (info, mut attrs) = (kind.info(), Attrs::default());
        for name in node.attr.keys().filter(|name| !DROPPED.contains(&name.as_str())) {
            let key = info.attr(name).map_or_else(|| Name::from(name.clone()), |row| row.name.into());
            node.get(name)?.into_iter().for_each(|attr| attrs.set(key.clone(), attr));
        }
        if !node.device.is_empty() {
            attrs.set("device", node.device.as_str());
        }
        let is_old = node.op == "Placeholder" && self.producer <= LAST_WITHOUT_SCALAR_PLACEHOLDERS;
        if (is_old || node.op == "Variable") && attrs.get("shape") == Some(&Attr::Shape(Some(Vec::new()))) {
            attrs.set("shape", Attr::Shape(None));
        }
        // A node can be imported into several functions, which must all find the same table or variable.
        let is_nameless = attrs.get("shared_name").and_then(Attr::as_str).is_none_or(|name| name.is_empty());
        if info.attr("shared_name").is_some() && info.effect == tenrace_ir::Effect::Allocates && is_nameless {
            let by_node_name = attrs.get("use_node_name_sharing") == Some(&Attr::Bool(true));
            let scope = self.function.filter(|_| !by_node_name).map(|name| format!("{name}/")).unwrap_or_default();
            attrs.set("shared_name", scope + &node.name);
        }
        Ok(attrs)
    }
}

/// A custom op, with the defaults and the results that the model's own declaration gives it.
fn as_declared(mut new: NewOp, def: &proto::OpDef) -> Result<Converted<'_>> {
    let defaults = def
        .attr
        .iter()
        .filter_map(|attr| Some((attr.name.clone(), attr.default_value.as_ref()?.encode_to_vec().into())));
    let defaults = NodeDef { attr: defaults.collect(), ..NodeDef::default() };
    for name in defaults.attr.keys() {
        if let (None, Some(default)) = (new.attrs.get(name), defaults.get(name)?) {
            new.attrs.set(name.clone(), default);
        }
    }
    let mut ports = Vec::new();
    for output in &def.output_arg {
        let count = if output.number_attr.is_empty() { String::new() } else { format!("{}*", output.number_attr) };
        // A fixed type goes by the empty name.
        let word = count + &output.type_attr + &output.type_list_attr;
        let fixed = |name: &str| proto::element_type(output.r#type).ok().filter(|_| name.is_empty()).map(Attr::Type);
        let types =
            rewriter::result_groups(&[&word], &|name| new.attrs.get(name).cloned().or_else(|| fixed(name)))?.concat();
        ports.push((&*output.name, types.len()));
        new.results.extend(types.into_iter().map(Type::unranked));
    }
    Ok(Converted { new, ports })
}

/// The types of the results of `new`, as far as its attributes state them.
pub fn result_types(new: &NewOp) -> Result<Vec<Type>> {
    let types = result_groups(new)?.into_iter().flatten().map(Type::unranked).collect();
    Ok(declared_type(new).map_or(types, |declared| vec![declared]))
}

/// The type of the one result of an op that states its shape.
fn declared_type(new: &NewOp) -> Option<Type> {
    let stated =
        || Some(Type::tensor(new.attrs.get("dtype")?.as_type()?.clone(), new.attrs.get("shape")?.as_shape()?.clone()));
    match new.kind {
        Kind::TfConst => new.attrs.get("value")?.as_tensor().map(Type::of),
        Kind::TfPlaceholder => stated(),
        Kind::TfVarHandleOp => stated().map(handle_type),
        _ => None,
    }
}

/// The element types of each group of results, by the row's `returns`. TF1's control flow has no such trait.
fn result_groups(new: &NewOp) -> Result<Vec<Vec<Type>>> {
    let returns = match new.kind {
        Kind::TfExecutorSwitch => &["T", "T"][..],
        Kind::TfExecutorSwitchN => &["num_outs*T"],
        Kind::TfExecutorMerge => &["T", "int32"],
        Kind::TfExecutorEnter | Kind::TfExecutorExit | Kind::TfExecutorNextIterationSource => &["T"],
        Kind::TfExecutorLoopCond => &["bool"],
        kind => kind.info().returns,
    };
    let default = |name: &str| new.kind.info().attr(name)?.default.as_ref()?.to_attr();
    rewriter::result_groups(returns, &|name| new.attrs.get(name).cloned().or_else(|| default(name)))
}

/// The op on a resource that does what `new` does to a reference variable, if `new` takes its first operand as one.
pub fn on_resource(new: &NewOp) -> Option<NewOp> {
    let kind = match new.kind {
        Kind::TfAssign => Kind::TfAssignVariableOp,
        Kind::TfAssignAdd => Kind::TfAssignAddVariableOp,
        Kind::TfAssignSub => Kind::TfAssignSubVariableOp,
        Kind::TfIsVariableInitialized => Kind::TfVarIsInitializedOp,
        // The scatters, the optimisers and StridedSliceAssign.
        kind if kind.info().returns == ["T&"] => Kind::from_name(&kind.name().replace("tf.", "tf.Resource"))?,
        _ => return None,
    };
    let results = if kind == Kind::TfVarIsInitializedOp { new.results.clone() } else { Vec::new() };
    let renamed = new.attrs.iter().map(|(name, attr)| (if name == "T" { "dtype" } else { name }, attr));
    let mut attrs: Attrs =
        renamed.filter_map(|(name, attr)| Some((kind.info().attr(name)?.name, attr.clone()))).collect();
    // The two assignments have opposite defaults.
    if new.kind == Kind::TfAssign && attrs.get("validate_shape").is_none() {
        attrs.set("validate_shape", true);
    }
    Some(NewOp { attrs, ..NewOp::new(kind, &[], results).at(new.location.clone()) })
}
