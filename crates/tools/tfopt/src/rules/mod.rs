//! A user's rules: the tree that the build compiles for ours, interpreted.

mod declared;
mod evaluate;
mod helpers;
mod matching;

use std::cell::Cell;
use std::path::Path;

use tenrace_ir::{AttrType, Graph, Kind, Op, Replacement};
use tenrace_passes::{Cx, Options, pipeline, rewrite_greedily};
use tenrace_rules::ast::{Condition, Expr, Rule};
use tenrace_rules::{AttrDecl, Position, Row, Table};
use tenrace_tensor::{Error, Result, bail, ensure};

use self::evaluate::{Item, Scope};

/// How many rewrites a module may take for each op that it starts with, and besides. More means a cycle of rules.
const REWRITES: (usize, usize) = (100, 10_000);

/// The rules of one file, with alternatives and operand orders spelled out.
pub struct Rules {
    rules: Vec<Rule>,
    /// The ops that the file declares.
    rows: Vec<Row>,
    options: Options,
}

/// What checking a rule needs to know of the graph's ops, and of the file's `own`.
fn table(own: &[Row]) -> tenrace_rules::Result<Table> {
    let row = |&kind: &Kind| {
        let info = kind.info();
        let ports = |ports: &[tenrace_ir::Port]| ports.iter().map(|port| (port.name.into(), port.variadic)).collect();
        let attr = |attr: &tenrace_ir::AttrInfo| AttrDecl {
            name: attr.name.into(),
            ty: if attr.ty == AttrType::Derived { "derived" } else { "any" }.into(),
            default: attr.default.as_ref().map(|_| Expr::Bool(true)),
        };
        Row {
            position: Position { file: "op table".into(), line: 1 },
            doc: String::new(),
            name: kind.name().into(),
            operands: ports(info.operands),
            results: ports(info.results),
            attrs: info.attrs.iter().map(attr).collect(),
            traits: Vec::from_iter(info.commutative.then(|| ("commutative".into(), Expr::Bool(true)))),
        }
    };
    Table::new(Kind::ALL.iter().map(row).chain(own.iter().cloned()).collect())
}

impl Rules {
    pub fn read(path: &Path, options: &Options) -> Result<Rules> {
        let text = tenrace_formats::read_text(path)?;
        Rules::parse(&path.to_string_lossy(), &text, options)
    }

    pub fn parse(file: &str, text: &str, options: &Options) -> Result<Rules> {
        let (rows, written) = tenrace_rules::parse_rows_and_rules(file, text).map_err(Error::invalid)?;
        let plain = || tenrace_rules::expand(&table(&rows)?, &written);
        let (written, mut rules) = (plain().map_err(Error::invalid)?, Vec::new());
        ensure!(!written.is_empty(), "{file}: it holds no rule");
        for rule in written {
            let tests = rule.conditions.iter().map(|(Condition::Test(expr) | Condition::Let(_, expr))| expr);
            let lets = rule.lets.iter().map(|(_, expr)| expr);
            tests.chain(lets).chain([&rule.result]).try_for_each(check_calls).map_err(|e| e.within(&rule.position))?;
            if let Some(tag) = rule.tags.iter().find(|&tag| tag != "inexact") {
                bail!("{}: there is no tag @{tag}; there is @inexact", rule.position);
            }
            if options.fast_math || rule.tags.is_empty() {
                rules.push(rule);
            }
        }
        Ok(Rules { rules, rows, options: options.clone() })
    }

    /// Rewrites until no rule matches. Executor graphs are lifted first, since islands hide ops from each other.
    pub fn apply(&self, graph: &mut Graph) -> Result<()> {
        let lift = ["tf-executor-graph-pruning", "tf-executor-to-functional-conversion{keep-control-flow}"];
        crate::run_named(graph, &lift, &self.options)?;
        declared::adopt_custom_operators(graph, &self.rows);
        let budget = Cell::new(REWRITES.0 * graph.walk(graph.top()).len() + REWRITES.1);
        let rewrite = |cx: &mut Cx, op: Op| {
            let name = cx.name(op).to_owned();
            for rule in self.rules.iter().filter(|rule| rule.pattern.name() == name) {
                let place = |error: Error| error.within(&rule.position);
                if let Some(replacement) = try_rule(cx, op, rule, &self.rows).map_err(place)? {
                    ensure!(budget.get() > 0, "{}: the rules never finish: this one keeps matching", rule.position);
                    budget.set(budget.get() - 1);
                    return Ok(Some(replacement));
                }
            }
            Ok(None)
        };
        rewrite_greedily(graph, &self.options, rewrite, |_, _| None)?;
        tenrace_passes::update_function_types(graph);
        Ok(())
    }
}

/// Rewrites a model that has just been read by the rules in `file`.
pub fn apply_rules(graph: &mut Graph, file: &Path, fast_math: bool) -> Result<()> {
    let options = Options { fast_math, keep_large_weights: true, ..Options::default() };
    let rules = Rules::read(file, &options)?;
    tenrace_passes::run(graph, &[pipeline::PRUNE, pipeline::FUNCTIONALIZE], &options)?;
    rules.apply(graph)
}

fn check_calls(expr: &Expr) -> Result<()> {
    if let Expr::Call(name, arguments) = expr {
        helpers::check(name, arguments.len())?;
    }
    expr.children().into_iter().try_for_each(check_calls)
}

fn try_rule(cx: &mut Cx, op: Op, rule: &Rule, rows: &[Row]) -> Result<Option<Replacement>> {
    let mut scope = Scope::new(rows);
    if !matching::matches(cx, &mut scope, op, &rule.pattern)? {
        return Ok(None);
    }
    for condition in &rule.conditions {
        match condition {
            Condition::Test(test) if scope.evaluate(cx, test)?.truth()? => {}
            Condition::Test(_) => return Ok(None),
            Condition::Let(name, expr) => match scope.evaluate(cx, expr)? {
                Item::Nothing => return Ok(None),
                item => scope.bind(name, item),
            },
        }
    }
    for (name, expr) in &rule.lets {
        let item = scope.evaluate(cx, expr)?;
        scope.bind(name, item);
    }
    let result = scope.evaluate(cx, &rule.result)?;
    let mut values = evaluate::values(cx, vec![result], cx.results(op).first().copied())?;
    if let Some(row) = scope.row(cx.name(op)) {
        values = declared::as_results(cx, op, row, values)?;
    }
    let (expected, found) = (cx.types(cx.results(op)), cx.types(&values));
    ensure!(expected.len() == found.len(), "{} has {} results, not {}", cx.name(op), expected.len(), found.len());
    for (expected, found) in expected.iter().zip(&found) {
        let fits = found.static_shape().is_none_or(|shape| expected.admits(shape));
        let [old, new] = [expected, found].map(tenrace_ir::text::print_type);
        ensure!(fits && expected.dtype() == found.dtype(), "{} gives {old}, and the rule {new}", cx.describe(op));
    }
    Ok(Some(Replacement(values)))
}
