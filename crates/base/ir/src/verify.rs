//! Checks that a graph is well formed, in time linear in its size.

use std::collections::HashMap;

use cranelift_entity::SecondaryMap;
use tenrace_tensor::{DType, Error, Result};

use crate::{Attr, AttrType, Graph, Kind, Op, Port, Region, Type, Value};

macro_rules! require {
    ($condition:expr, $($message:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)+));
        }
    }};
}

type Check = Result<(), String>;

impl Graph {
    /// Checks each op against its row, and the graph's structure: terminators, dominance, use lists and symbols.
    pub fn verify(&self) -> Result<()> {
        self.first_fault().map_or(Ok(()), |(op, message)| Err(Error::invalid(message).within(self.describe(op))))
    }

    /// The op at which [`Graph::verify`] fails, and why.
    pub fn first_fault(&self) -> Option<(Op, String)> {
        let mut verifier =
            Verifier { graph: self, scopes: SecondaryMap::new(), uses: SecondaryMap::new(), modules: HashMap::new() };
        let module = self.module();
        let mut pending = vec![Step::Op(module, Scope { isolated: module, module })];
        while let Some(step) = pending.pop() {
            let (op, checked) = match step {
                Step::Op(op, scope) => (op, verifier.visit(op, scope, &mut pending)),
                Step::Enter(region, scope) => {
                    verifier.define(self.arguments(region), scope);
                    pending.push(Step::Leave(region));
                    pending.extend(self.ops(region).next().map(|op| Step::Op(op, scope)));
                    continue;
                }
                Step::Define(op, scope) => {
                    verifier.define(self.results(op), scope);
                    pending.extend(self.next(op).map(|op| Step::Op(op, scope)));
                    continue;
                }
                Step::Leave(region) => (self.owner(region), verifier.leave(region)),
            };
            if let Err(message) = checked {
                return Some((op, message));
            }
        }
        verifier.stray_use()
    }
}

/// The nearest isolated op and the nearest module around a place.
#[derive(Clone, Copy)]
struct Scope {
    isolated: Op,
    module: Op,
}

enum Step {
    Op(Op, Scope),
    Enter(Region, Scope),
    Leave(Region),
    Define(Op, Scope),
}

struct Verifier<'a> {
    graph: &'a Graph,
    /// For each value that is visible now, the isolated op that it belongs to.
    scopes: SecondaryMap<Value, Option<Op>>,
    /// How many operands name each value.
    uses: SecondaryMap<Value, usize>,
    /// The symbols of each module.
    modules: HashMap<Op, HashMap<&'a str, Op>>,
}

impl Verifier<'_> {
    fn define(&mut self, values: &[Value], scope: Scope) {
        values.iter().for_each(|&value| self.scopes[value] = Some(scope.isolated));
    }

    fn visit(&mut self, op: Op, scope: Scope, pending: &mut Vec<Step>) -> Check {
        let (graph, mut inner) = (self.graph, scope);
        for (index, &value) in graph.operands(op).iter().enumerate() {
            require!(self.scopes[value].is_some(), "operand {index} is not defined before its use");
            require!(self.scopes[value] == Some(scope.isolated), "operand {index} comes from outside the function");
            self.uses[value] += 1;
        }
        check_row(graph, op)?;
        check_terminator(graph, op)?;
        self.check_references(op, scope.module)?;
        match graph.kind(op) {
            Kind::FuncFunc => check_function(graph, op)?,
            Kind::BuiltinModule => {
                self.collect_symbols(op)?;
                inner.module = op;
            }
            _ => {}
        }
        if graph.kind(op).info().isolated {
            inner.isolated = op;
        }
        pending.push(Step::Define(op, scope));
        pending.extend(graph.regions(op).iter().rev().map(|&region| Step::Enter(region, inner)));
        Ok(())
    }

    fn leave(&mut self, region: Region) -> Check {
        let graph = self.graph;
        for &value in graph.ops(region).flat_map(|op| graph.results(op)).chain(graph.arguments(region)) {
            self.scopes[value] = None;
        }
        let ends = match (graph.kind(graph.owner(region)), graph.last(region).map(|op| graph.kind(op))) {
            (Kind::BuiltinModule | Kind::Unknown, _) | (Kind::FuncFunc, None) => true,
            (_, last) => last.is_some_and(|kind| kind.info().terminator || kind == Kind::Unknown),
        };
        require!(ends, "a region does not end with a terminator");
        Ok(())
    }

    /// An op that has a value whose use list disagrees with the operands that name it.
    fn stray_use(&self) -> Option<(Op, String)> {
        let graph = self.graph;
        let agrees = |&value: &Value| {
            graph.uses(value).len() == self.uses[value]
                && graph.uses(value).all(|(user, index)| graph.operands(user).get(index) == Some(&value))
        };
        let op = graph.walk(graph.top()).into_iter().find(|&op| {
            let arguments = graph.regions(op).iter().flat_map(|&region| graph.arguments(region));
            !graph.results(op).iter().chain(arguments).all(agrees)
        })?;
        Some((op, "one of its values is used by an op that is not in the module".to_owned()))
    }

    fn collect_symbols(&mut self, module: Op) -> Check {
        let (graph, symbols) = (self.graph, self.modules.entry(module).or_default());
        for op in graph.ops(graph.body(module)) {
            if let Some(name) = graph.symbol_name(op) {
                require!(symbols.insert(name, op).is_none(), "the symbol @{name} is defined twice");
            }
        }
        Ok(())
    }

    fn check_references(&self, op: Op, module: Op) -> Check {
        let graph = self.graph;
        let find = |name: &str| {
            let symbol = self.modules.get(&module).and_then(|symbols| symbols.get(name));
            symbol.copied().ok_or_else(|| format!("the symbol @{name} is not defined"))
        };
        // As in TensorFlow's verifier, the function of a dataset need not be there until the dataset runs.
        let is_dataset_op = matches!(
            graph.kind(op),
            Kind::TfFilterDataset | Kind::TfMapDataset | Kind::TfParallelMapDatasetV2 | Kind::TfReduceDataset
        );
        for info in
            graph.kind(op).info().attrs.iter().filter(|info| matches!(info.ty, AttrType::Func | AttrType::Funcs))
        {
            let Some(attr) = graph.attrs(op).get(info.name) else { continue };
            for name in attr.as_array().unwrap_or(std::slice::from_ref(attr)).iter().filter_map(Attr::as_symbol) {
                if is_dataset_op && find(name).is_err() {
                    continue;
                }
                let callee = find(name)?;
                require!(graph.kind(callee) == Kind::FuncFunc, "@{name} is not a function");
                check_call(graph, op, callee)?;
            }
        }
        let arguments = graph.attrs(op).get("arg_attrs").and_then(Attr::as_array).unwrap_or(&[]);
        let mut bound = arguments.iter().filter_map(|attrs| attrs.as_dict()?.get("tf_saved_model.bound_input"));
        bound.try_for_each(|symbol| find(symbol.as_symbol().unwrap_or_default()).map(drop))
    }
}

fn check_count(what: &str, ports: &[Port], found: usize) -> Check {
    let fixed = ports.iter().filter(|port| !port.variadic).count();
    require!(found >= fixed || fixed == ports.len(), "it has {found} {what}, but needs at least {fixed}");
    require!(found == fixed || fixed < ports.len(), "it has {found} {what}, but needs {fixed}");
    Ok(())
}

fn check_row(graph: &Graph, op: Op) -> Check {
    let (info, regions) = (graph.kind(op).info(), graph.regions(op).len());
    check_count("operands", info.operands, graph.operands(op).len())?;
    check_count("results", info.results, graph.results(op).len())?;
    let expected = info.regions.unwrap_or(regions);
    require!(regions == expected, "it has {regions} regions, but needs {expected}");
    // In MLIR's text, the type of a handle stands in for the attributes that say what it holds.
    let makes_handle = (graph.results(op).first())
        .is_some_and(|&value| matches!(graph.ty(value).dtype(), Some(DType::Resource | DType::Variant)));
    for row in info.attrs {
        if makes_handle && matches!(row.ty, AttrType::Dtype | AttrType::Shape) {
            continue;
        }
        if let Some(attr) = graph.attrs(op).get(row.name) {
            let (fits, expected) = fits(attr, row.ty);
            require!(fits, "the attribute '{}' must be {expected}", row.name);
        } else {
            require!(row.default.is_some() || row.ty == AttrType::Derived, "the attribute '{}' is missing", row.name);
        }
    }
    Ok(())
}

/// Whether `attr` is of type `ty`, and that type in words.
fn fits(attr: &Attr, ty: AttrType) -> (bool, &'static str) {
    let each = |ty| attr.as_array().is_some_and(|items| items.iter().all(|item| fits(item, ty).0));
    match ty {
        AttrType::Derived | AttrType::Any => (true, "anything"),
        AttrType::Bool => (matches!(attr, Attr::Bool(_)), "a bool"),
        AttrType::Int => (matches!(attr, Attr::Int(..)), "an integer"),
        AttrType::Dim => (matches!(attr, Attr::Int(0.., _)), "an integer that is not negative"),
        AttrType::Float => (matches!(attr, Attr::Float(..)), "a float"),
        AttrType::Str | AttrType::Combine => (matches!(attr, Attr::Str(_)), "a string"),
        AttrType::Type | AttrType::Dtype => (matches!(attr, Attr::Type(_)), "a type"),
        AttrType::Shape => (matches!(attr, Attr::Shape(_)), "a shape"),
        AttrType::Tensor => (matches!(attr, Attr::Tensor(_) | Attr::Opaque(_)), "a tensor"),
        AttrType::Func => (attr.as_symbol().is_some(), "the name of a function"),
        AttrType::Ints => (matches!(attr, Attr::DenseArray(..)) || each(AttrType::Int), "a list of integers"),
        AttrType::Dims => (each(AttrType::Dim), "a list of integers that are not negative"),
        AttrType::Floats => (each(AttrType::Float), "a list of floats"),
        AttrType::Strs => (each(AttrType::Str), "a list of strings"),
        AttrType::Dtypes => (each(AttrType::Dtype), "a list of types"),
        AttrType::Shapes => (each(AttrType::Shape), "a list of shapes"),
        AttrType::Funcs => (each(AttrType::Func), "a list of functions"),
    }
}

fn check_terminator(graph: &Graph, op: Op) -> Check {
    let Some(region) = graph.parent(op).filter(|_| graph.kind(op).info().terminator) else { return Ok(()) };
    let ends_block = graph.next(op).is_none_or(|next| graph.kind(next) == Kind::CfLabel);
    require!(ends_block, "a terminator must be the last op of its region");
    let owner = graph.owner(region);
    let expected = match graph.kind(op) {
        Kind::FuncReturn => Kind::FuncFunc,
        Kind::TfExecutorFetch => Kind::TfExecutorGraph,
        Kind::TfExecutorYield => Kind::TfExecutorIsland,
        _ => return Ok(()),
    };
    require!(graph.kind(owner) == expected, "it must end a {}, not a {}", expected.name(), graph.name(owner));
    let data = |values: &[Value]| values.iter().filter(|&&value| *graph.ty(value) != Type::Control).count();
    let (given, needed) = (data(graph.operands(op)), data(graph.results(owner)));
    require!(expected == Kind::FuncFunc || given == needed, "it gives {given} values for {needed} results");
    Ok(())
}

fn check_function(graph: &Graph, op: Op) -> Check {
    let Some(Attr::Type(Type::Function(ty))) = graph.attrs(op).get("function_type") else {
        return Err("its function_type is not the type of a function".to_owned());
    };
    let name = graph.symbol_name(op).unwrap_or_default();
    for (key, count) in [("arg_attrs", ty.inputs.len()), ("res_attrs", ty.results.len())] {
        let fits = |attr: &Attr| attr.as_list(Attr::as_dict).is_some_and(|all| all.len() == count);
        require!(graph.attrs(op).get(key).is_none_or(fits), "the {key} of @{name} must be {count} dictionaries");
    }
    let body = graph.body(op);
    let Some(last) = graph.last(body) else { return Ok(()) };
    require!(graph.types(graph.arguments(body)) == ty.inputs, "the arguments of @{name} are not those of its type");
    let returns_its_type = graph.kind(last) != Kind::FuncReturn || graph.types(graph.operands(last)) == ty.results;
    require!(returns_its_type, "@{name} does not return the results of its type");
    Ok(())
}

fn check_call(graph: &Graph, op: Op, callee: Op) -> Check {
    let is_call = matches!(
        graph.kind(op),
        Kind::FuncCall | Kind::TfLegacyCall | Kind::TfPartitionedCall | Kind::TfStatefulPartitionedCall
    );
    if let (true, Some(Attr::Type(Type::Function(ty)))) = (is_call, graph.attrs(callee).get("function_type")) {
        let name = graph.symbol_name(callee).unwrap_or_default();
        let (given, taken) = (graph.operands(op).len(), graph.results(op).len());
        require!(given == ty.inputs.len(), "it passes {given} arguments, but @{name} takes {}", ty.inputs.len());
        require!(taken == ty.results.len(), "it has {taken} results, but @{name} returns {}", ty.results.len());
    }
    Ok(())
}
