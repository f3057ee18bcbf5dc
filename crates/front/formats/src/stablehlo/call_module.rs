//! `XlaCallModule`, which holds a whole StableHLO module in an attribute. JAX's exports are made of it.
//!
//! The module's functions join the model's under new names, and the op becomes a call of one more function. That one
//! checks the operands' shapes, and gives `main` the arguments that TensorFlow would add.

use foldhash::HashMap;
use tenrace_ir::{Attr, Graph, Kind, Mapping, NewOp, Op, Place, Rewriter, Type, Value, keys, tf};
use tenrace_tensor::{DType, Error, Result, bail, ensure};

use super::legalize::{is_token, token};

pub fn expand_all(graph: &mut Graph) -> Result<()> {
    // A model's signatures often hold the same module.
    let mut entries = HashMap::default();
    for op in graph.walk(graph.top()) {
        if graph.kind(op) != Kind::TfXlaCallModule {
            continue;
        }
        let entry = match entries.get(graph.attrs(op)) {
            Some(entry) => String::clone(entry),
            None => add_module(graph, op, entries.len()).map_err(|error| error.within(graph.describe(op)))?,
        };
        entries.insert(graph.attrs(op).clone(), entry.clone());
        let call = NewOp { kind: Kind::FuncCall, attrs: Default::default(), ..graph.template(op) };
        let call = graph.insert(Place::Before(op), call.attr("callee", Attr::Symbol(entry.into())));
        let results = graph.results(call).to_vec();
        graph.replace(op, &results);
    }
    Ok(())
}

/// Adds the functions of the module in `op`, and gives the name of the one that stands for `op`.
fn add_module(graph: &mut Graph, op: Op, number: usize) -> Result<String> {
    let bytes = graph.attrs(op).get("module").and_then(Attr::as_bytes).unwrap_or_default();
    let module = match str::from_utf8(bytes) {
        Ok(text) => tenrace_ir::text::parse("its module", text)?,
        Err(_) => super::read(bytes).map_err(|error| error.within("its module"))?,
    };
    let mut prefix = format!("module_{number}");
    while graph.symbols().keys().any(|name| name.starts_with(&prefix)) {
        prefix.push('_');
    }
    let (functions, location) = (graph.get(op, keys::FUNCTION_LIST).unwrap_or_default(), graph.location(op));
    let mut main = None;
    for function in module.functions() {
        let copy = graph.copy_op(Some(&module), function, Place::End(graph.top()), &mut Mapping::new());
        let name = module.symbol_name(function).unwrap_or_default();
        graph.attrs_mut(copy).set("sym_name", format!("{prefix}.{name}"));
        graph.attrs_mut(copy).set("sym_visibility", "private");
        graph.attrs_mut(copy).remove(keys::EXPORTED_NAMES.name);
        main = main.or((name == "main").then_some(copy));
        for inner in graph.walk(graph.body(copy)) {
            ensure!(graph.kind(inner) != Kind::TfXlaCallModule, "its module holds another XlaCallModule");
            graph.rename_references(inner, &|name| Some(format!("{prefix}.{name}")));
            link_tensorflow_call(graph, inner, &functions)?;
            if graph.location(inner).is_none() {
                graph.set_location(inner, location.clone());
            }
        }
    }
    let main = main.filter(|&main| graph.last(graph.body(main)).is_some());
    add_entry(graph, op, main.ok_or_else(|| Error::invalid("its module has no function named 'main'"))?, &prefix)?;
    Ok(prefix)
}

/// Gives a custom call of a TensorFlow function that function's name, for its place among `functions`.
fn link_tensorflow_call(graph: &mut Graph, op: Op, functions: &[String]) -> Result<()> {
    let config = graph.attrs(op).get("tf.backend_config").and_then(Attr::as_dict);
    let Some(index) = config.and_then(|config| config.get("called_index")?.as_int()) else { return Ok(()) };
    let Some(name) = usize::try_from(index).ok().and_then(|index| functions.get(index)) else {
        bail!("its module calls the TensorFlow function {index}, but function_list has {}", functions.len())
    };
    graph.attrs_mut(op).set("callee", Attr::Symbol(name.as_str().into()));
    Ok(())
}

fn add_entry(graph: &mut Graph, op: Op, main: Op, name: &str) -> Result<()> {
    let platforms = graph.get(op, keys::PLATFORMS).unwrap_or_default();
    let sizes = graph.get(op, keys::DIM_ARGS_SPEC).unwrap_or_default();
    let (takes, gives) = (graph.types(graph.arguments(graph.body(main))), graph.types(graph.yielded(graph.body(main))));
    let callee = Attr::Symbol(graph.symbol_name(main).unwrap_or_default().into());
    let operand_types = graph.operands(op).iter().map(|&operand| graph.ty(operand).with_dims(None));
    let (operand_types, location) = (Vec::from_iter(operand_types), graph.location(op));

    let entry = graph.add_function(name, &operand_types);
    graph.attrs_mut(entry).set("sym_visibility", "private");
    let body = graph.body(entry);
    let operands = graph.arguments(body).to_vec();
    let mut rewriter = Rewriter::at_end(graph, body);
    rewriter.location = location;

    // In front come the index of the platform, if there is a choice, and in early versions some sizes.
    let added = usize::from(platforms.len() > 1) + sizes.len();
    let expected = takes.iter().skip(added).filter(|ty| !is_token(ty)).count();
    let fits = takes.len() >= added && expected == operands.len();
    ensure!(fits, "it has {} operands, but its module takes {expected}", operands.len());
    let dtype = |place: usize| takes[place].dtype().unwrap_or(DType::I32);
    let mut arguments = Vec::new();
    if platforms.len() > 1 {
        // What any platform does in plain StableHLO runs here too.
        let cpu = platforms.iter().position(|platform| platform.eq_ignore_ascii_case("cpu"));
        arguments.push(rewriter.scalar(cpu.unwrap_or(0) as f64, dtype(0))?);
    }
    for size in &sizes {
        let size = size_of(&mut rewriter, &operands, size)?;
        arguments.push(rewriter.build(tf::Cast(size, dtype(arguments.len())))?);
    }
    let mut operands = operands.into_iter();
    for ty in &takes[added..] {
        let operand = if is_token(ty) { None } else { operands.next() };
        arguments.push(match operand {
            Some(operand) => rewriter.build(tf::EnsureShape(operand, ty.dims().map(<[_]>::to_vec)))?,
            None => rewriter.tensor(token()),
        });
    }
    let results = rewriter.results_of(NewOp::new(Kind::FuncCall, &arguments, gives).attr("callee", callee));
    let results = Vec::from_iter(results.into_iter().filter(|&result| !is_token(graph.ty(result))));
    graph.finish_function(entry, &results);
    Ok(())
}

/// The size that `spec` names as `OPERAND.AXIS`.
fn size_of(rewriter: &mut Rewriter, operands: &[Value], spec: &str) -> Result<Value> {
    let place = spec
        .split_once('.')
        .and_then(|(operand, axis)| Some((*operands.get(operand.parse::<usize>().ok()?)?, axis.parse::<i64>().ok()?)));
    let Some((operand, axis)) = place else { bail!("'{spec}' in dim_args_spec names no axis of an operand") };
    let new = NewOp::new(Kind::HloGetDimensionSize, &[operand], vec![Type::ranked(DType::I32, &[])]);
    Ok(rewriter.results_of(new.attr("dimension", axis))[0])
}
