//! What a model is made of, for `tenrace inspect`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use tenrace_ir::{Attr, Dialect, Graph, Kind, Op};
use tenrace_passes::Effects;
use tenrace_tensor::{DType, Error, Result, Tensor};

use crate::host::FAMILIES;
use crate::link::initializers;
use crate::signature::signatures;
use crate::{Module, Options, Planner, Signature};

/// The ops inside `op` and inside every function that it can call, and the globals that those name.
pub(crate) fn reachable(graph: &Graph, op: Op) -> Vec<Op> {
    let inside = |op| graph.regions(op).iter().flat_map(|&region| graph.walk(region));
    let mut found: Vec<Op> = [op].into_iter().chain(inside(op)).collect();
    let mut unvisited = None;
    let mut next = 0;
    while let Some(&user) = found.get(next) {
        for name in graph.references(user) {
            if let Some(symbol) = unvisited.get_or_insert_with(|| graph.symbols()).remove(name).filter(|&to| to != op) {
                found.extend([symbol].into_iter().chain(inside(symbol)));
            }
        }
        next += 1;
    }
    found.split_off(1)
}

/// What a model is made of.
pub struct Inspection {
    /// What the signatures' functions are in.
    pub graph: Arc<Graph>,
    pub signatures: Vec<(Signature, Survey)>,
    /// Why the graph could not be optimised, if it could not; the surveys are then of the graph as it was read.
    pub failure: Option<Error>,
}

impl Module {
    /// Describes a model, even one that cannot run.
    pub fn inspect(path: &Path, options: &Options) -> Result<Inspection> {
        let survey = |graph: &Graph, signature: Signature| {
            let mut survey = Survey::of(graph, signature.function);
            survey.on_host.retain(|name, _| signature.missing.causes().all(|(op, ..)| op != name));
            (signature, survey)
        };
        let located = tenrace_formats::locate(path)?;
        let imported = options.import(&located.path)?;
        let mut graph = imported.clone();
        let options = Options { interpret: true, no_fallback: false, device: None, ..options.clone() };
        match options.prepare(&mut graph).and_then(|()| Module::new(graph, &options, FAMILIES)) {
            Ok(Module { engine, signatures, .. }) => {
                let signatures = signatures.into_iter().map(|signature| survey(&engine.graph, signature)).collect();
                Ok(Inspection { graph: engine.graph, signatures, failure: None })
            }
            Err(error) => {
                let effects = Effects::new(&imported);
                let probed = signatures(&imported, &initializers(&imported)).into_iter().map(|signature| {
                    let mut planner = Planner::new(&imported, &effects, FAMILIES);
                    planner.probe(signature.function);
                    survey(&imported, Signature { missing: planner.missing, ..signature })
                });
                let signatures = probed.collect();
                Ok(Inspection { graph: Arc::new(imported), signatures, failure: Some(error) })
            }
        }
    }
}

/// The ops and weights of a signature.
#[derive(Debug, Default)]
pub struct Survey {
    /// How often each op occurs, constants and structure aside.
    pub ops: BTreeMap<String, usize>,
    /// The same for those that would be interpreted: the ones that move strings or, where this CPU has no back end, all that
    /// could be compiled.
    pub interpreted: BTreeMap<String, usize>,
    /// The same for those that have no generated code, and run as plain Rust. Reads and writes of variables are left out.
    pub on_host: BTreeMap<String, usize>,
    /// The constants and the initial values of variables. Tensors that share their bytes count once.
    pub weights: Vec<Tensor>,
}

impl Survey {
    pub(crate) fn of(graph: &Graph, function: Op) -> Survey {
        let mut survey = Survey::default();
        let mut seen = BTreeSet::new();
        let has_back_end = tenrace_cpu::has_back_end();
        for op in reachable(graph, function) {
            let kind = graph.kind(op);
            let name = graph.name(op);
            if matches!(kind, Kind::TfConst | Kind::ArithConstant | Kind::TfSavedModelGlobalTensor) {
                let value = graph.attrs(op).get("value").and_then(Attr::as_tensor);
                let is_new = |tensor: &&Tensor| tensor.buffer().is_none() || seen.insert(tensor.bytes().as_ptr());
                survey.weights.extend(value.filter(is_new).cloned());
            } else if !(kind.info().terminator
                || Dialect::of(name) == Dialect::TfSavedModel
                || matches!(kind, Kind::FuncFunc | Kind::TfExecutorGraph | Kind::TfExecutorIsland))
            {
                *survey.ops.entry(name.to_owned()).or_default() += 1;
                let mut values = graph.operands(op).iter().chain(graph.results(op));
                let has_strings = values.any(|&value| graph.ty(value).dtype() == Some(DType::String));
                let is_lowered = tenrace_lower::has_rules(kind) || tenrace_lower::may_lower(graph, op);
                let is_state = matches!(kind, Kind::TfReadVariableOp | Kind::TfAssignVariableOp | Kind::TfVarHandleOp);
                if is_lowered && !is_state && (!has_back_end || (has_strings && kind != Kind::TfAssert)) {
                    *survey.interpreted.entry(name.to_owned()).or_default() += 1;
                } else if !is_lowered && !is_state && !tenrace_lower::may_lower_top_k(graph, op) {
                    *survey.on_host.entry(name.to_owned()).or_default() += 1;
                }
            }
        }
        survey
    }
}
