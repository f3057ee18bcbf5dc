//! A function drawn as a graph, with the ops that share a kernel in one colour, beside what each kernel costs.

use std::collections::HashMap;

use tenrace_ir::text::print_type;
use tenrace_ir::{Graph, Op};
use tenrace_runtime::{Missing, StepTime};

use super::{escape, page};

/// The width and height of a box, and from one box to the next.
const BOX: (usize, usize) = (170, 36);
const PITCH: (usize, usize) = (190, 58);

/// An op in its row and column.
struct Node {
    op: Op,
    inputs: Vec<usize>,
    row: usize,
    column: usize,
}

/// Puts each op just above its first reader, in the free column nearest to that reader's. Constants are left out.
fn lay_out(graph: &Graph, function: Op) -> Vec<Node> {
    let is_shown = |&op: &Op| {
        !graph.kind(op).info().terminator && graph.results(op).first().is_none_or(|&x| graph.constant(x).is_none())
    };
    let ops = Vec::from_iter(graph.walk(graph.body(function)).into_iter().filter(is_shown));
    let places: HashMap<Op, usize> = ops.iter().copied().zip(0..).collect();
    let mut nodes: Vec<Node> = Vec::new();
    for &op in &ops {
        // What is inside a loop or a branch hangs from it.
        let source = |&value| graph.producer(value).or(graph.parent(op).map(|region| graph.owner(region)));
        let inputs = Vec::from_iter(graph.operands(op).iter().filter_map(|value| places.get(&source(value)?).copied()));
        let row = inputs.iter().filter_map(|&input| nodes.get(input)).map(|input| input.row + 1).max().unwrap_or(0);
        nodes.push(Node { op, inputs, row, column: 0 });
    }
    let mut above_readers: Vec<Option<usize>> = vec![None; nodes.len()];
    for index in (0..nodes.len()).rev() {
        nodes[index].row = above_readers[index].unwrap_or(nodes[index].row);
        let above = nodes[index].row.saturating_sub(1);
        for &input in &nodes[index].inputs {
            above_readers[input] = Some(above_readers[input].map_or(above, |other| other.min(above)));
        }
    }
    let mut first_free = HashMap::new();
    for index in 0..nodes.len() {
        let wanted = nodes[index].inputs.iter().map(|&input| nodes[input].column).min().unwrap_or(0);
        let free = first_free.entry(nodes[index].row).or_insert(0);
        nodes[index].column = wanted.max(*free);
        *free = nodes[index].column + 1;
    }
    nodes
}

fn colour(step: usize) -> String {
    format!("hsl({} 70% 86%)", step * 137 % 360)
}

/// `steps` are those of one call of `function`.
pub fn graph_page(title: &str, graph: &Graph, function: Op, steps: &[StepTime]) -> String {
    let total = steps.iter().map(|step| step.seconds).sum::<f64>().max(1e-9);
    let (mut rows, mut step_of) = (String::new(), HashMap::new());
    for (index, step) in steps.iter().enumerate() {
        let (micros, share, flops) = (1e6 * step.seconds, 100.0 * step.seconds / total, step.flops as f64 / 1e6);
        rows += &format!(
            "<tr data-key=\"{index}\"><td style=\"background: {}\">{index}<td>{micros:.1}<td>{share:.1}%<td>{flops:.2}<td>{}\n",
            colour(index),
            escape(&step.name)
        );
        // An op that several kernels have a part of goes with the slowest.
        for node in step.node.iter().chain(&step.fused) {
            let chosen = step_of.entry(node).or_insert(index);
            *chosen = if step.seconds > steps[*chosen].seconds { index } else { *chosen };
        }
    }
    let figure = drawing(graph, function, |op| {
        let step = *step_of.get(&graph.location(op)?)?;
        Some((step, colour(step)))
    });
    let millis = 1e3 * total;
    let body = format!(
        "<p>Ops of one colour and number run as one step; white ones cost nothing. A call took {millis:.3} ms. \
         Click a step or an op to find the other.</p>\n<main>\n\
         <aside><table><tr><th>step<th>µs<th>share<th>MFLOP<th>kernel\n{rows}</table></aside>\n{figure}\n</main>"
    );
    page(title, &body)
}

/// A function that cannot run, with the nodes marked that keep it from doing so. `failure` is any other cause.
pub fn blocked_page(title: &str, graph: &Graph, function: Op, missing: &Missing, failure: Option<&str>) -> String {
    const BLOCKING: &str = "hsl(0 90% 80%)";
    let row = |(index, line): (usize, String)| {
        format!("<tr data-key=\"{index}\"><td style=\"background: {BLOCKING}\">{index}<td>{}\n", escape(&line))
    };
    let rows = String::from_iter(missing.lines().chain(failure.map(String::from)).enumerate().map(row));
    let figure = drawing(graph, function, |op| {
        Some((missing.causes().position(|(.., nodes)| nodes.contains_key(&op))?, BLOCKING.to_owned()))
    });
    let body = format!(
        "<p>This signature cannot run. The red ops block it. Click a cause or an op to find the other.</p>\n<main>\n\
         <aside><table><tr><th><th>cause\n{rows}</table></aside>\n{figure}\n</main>"
    );
    page(title, &body)
}

/// `mark` gives the row of the table that an op belongs to, and its colour.
fn drawing(graph: &Graph, function: Op, mark: impl Fn(Op) -> Option<(usize, String)>) -> String {
    let nodes = lay_out(graph, function);
    let corner = |node: &Node| (10 + node.column * PITCH.0, 10 + node.row * PITCH.1);
    let (mut edges, mut boxes, middle) = (String::new(), String::new(), BOX.0 / 2);
    for node in &nodes {
        let (x, y) = corner(node);
        for (from_x, from_y) in node.inputs.iter().map(|&input| corner(&nodes[input])) {
            let (from_x, from_y, to_x) = (from_x + middle, from_y + BOX.1, x + middle);
            // An edge that skips rows swings out, so as not to hide behind them.
            let swing = if y > from_y + PITCH.1 { BOX.0 } else { 0 };
            let (out_x, in_x, half) = (from_x + swing, to_x + swing, (from_y + y) / 2);
            edges += &format!("<path d=\"M{from_x} {from_y}C{out_x} {half} {in_x} {half} {to_x} {y}\"/>\n");
        }
        let (step, fill) = mark(node.op).unzip();
        let (key, fill) =
            (step.map(|at| format!(" data-key=\"{at}\"")).unwrap_or_default(), fill.unwrap_or("white".into()));
        let ty = graph.results(node.op).first().map(|&result| print_type(graph.ty(result))).unwrap_or_default();
        boxes += &format!(
            "<g{key} transform=\"translate({x} {y})\"><title>{}</title><rect width=\"{}\" height=\"{}\" rx=\"5\" fill=\"{fill}\"/>\
             <text x=\"{middle}\" y=\"15\">{}{}</text><text class=\"detail\" x=\"{middle}\" y=\"29\">{}</text></g>\n",
            escape(&graph.describe(node.op)),
            BOX.0,
            BOX.1,
            escape(graph.name(node.op)),
            step.map_or(String::new(), |step| format!(" · {step}")),
            escape(&ty),
        );
    }
    let (width, height) = nodes.iter().map(corner).fold((0, 0), |(w, h), (x, y)| (w.max(x), h.max(y)));
    let (width, height) = (width + 2 * PITCH.0, height + PITCH.1);
    format!("<figure><svg width=\"{width}\" height=\"{height}\">\n{edges}{boxes}</svg></figure>")
}
