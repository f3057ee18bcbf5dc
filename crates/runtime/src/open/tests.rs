//! Calls whose shapes keep changing, against the interpreter.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tenrace_tensor::{Result, Tensor};

use crate::host::FAMILIES;
use crate::{Interrupt, Module, Options, Session};

const ALIASES: &str = "!f = tensor<*xf32>\n!i = tensor<*xi32>\n!b = tensor<*xi1>\n";

/// One model, compiled and interpreted.
struct Pair {
    compiled: Session,
    interpreted: Session,
}

impl Pair {
    /// `body` makes `%y` from `%x`, and may use the integers `%c0`, `%c1`, `%c5` and `%c8`, and the vector `%first`.
    fn new(body: &str) -> Pair {
        let constant = |n: i32| format!(r#"%c{n} = "tf.Const"() {{value = dense<{n}> : tensor<i32>}} : () -> !i"#);
        let text = format!(
            r#"{ALIASES} func.func @f(%x: !f) -> !f {{
              {}
              %first = "tf.Const"() {{value = dense<0> : tensor<1xi32>}} : () -> !i
              {body}
              return %y : !f }}"#,
            [0, 1, 5, 8].map(constant).join("\n")
        );
        let session = |interpret| {
            let graph = tenrace_ir::text::parse("test.mlir", &text).unwrap();
            let options = Options { interpret, threads: Some(2), dump: None, ..Options::default() };
            Session::new(Arc::new(Module::new(graph, &options, FAMILIES).unwrap())).unwrap()
        };
        Pair { compiled: session(false), interpreted: session(true) }
    }

    /// Asserts that both give the same answer, or the same error.
    fn call(&self, shape: &[usize]) -> Result<Vec<Tensor>> {
        let values = Vec::from_iter((0..shape.iter().product()).map(|place: usize| (place * 7 % 11) as f32));
        let input = Tensor::new(shape, &values).unwrap();
        let call = |session: &Session| session.call(0, vec![input.clone()], &Interrupt::default());
        let answer = call(&self.compiled);
        assert_eq!(answer, call(&self.interpreted), "at the shape {shape:?}");
        answer
    }

    fn programs(&self) -> usize {
        self.compiled.module().engine.built.load(Ordering::Relaxed)
    }
}

/// Every size from 1 to `most`, out of order.
fn shuffled(most: usize) -> impl Iterator<Item = usize> {
    (0..most).map(move |step| (most / 2 + step * 37) % most + 1)
}

const SIZE: &str = r#"%shape = "tf.Shape"(%x) : (!f) -> !i
    %n = "tf.GatherV2"(%shape, %c0, %c0) : (!i, !i, !i) -> !i"#;

#[test]
fn a_size_that_is_data_is_that_of_the_call() {
    let pair = Pair::new(&format!(
        r#"{SIZE}
        %places = "tf.Range"(%c0, %n, %c1) : (!i, !i, !i) -> !i
        %column = "tf.ExpandDims"(%places, %c1) : (!i, !i) -> !i
        %from_end = "tf.Sub"(%n, %column) : (!i, !i) -> !i
        %weights = "tf.Cast"(%from_end) : (!i) -> !f
        %weighted = "tf.Mul"(%x, %weights) : (!f, !f) -> !f
        %y = "tf.Mean"(%weighted, %c0) : (!f, !i) -> !f"#
    ));
    for (rows, columns) in shuffled(200).zip(shuffled(30).collect::<Vec<_>>().into_iter().cycle()) {
        pair.call(&[rows, columns]).unwrap();
    }
    assert!(pair.programs() <= 5, "{} programs", pair.programs());
}

#[test]
fn a_shape_that_jumps_with_a_size_is_never_taken_for_a_line() {
    let pair = Pair::new(&format!(
        r#"{SIZE}
        %eights = "tf.FloorDiv"(%n, %c8) : (!i, !i) -> !i
        %places = "tf.Range"(%c0, %eights, %c1) : (!i, !i, !i) -> !i
        %y = "tf.GatherV2"(%x, %places, %c0) : (!f, !i, !i) -> !f"#
    ));
    for rows in shuffled(70) {
        pair.call(&[rows, 3]).unwrap();
    }
}

#[test]
fn a_branch_on_one_size_is_taken_at_that_size() {
    let pair = Pair::new(&format!(
        r#"{SIZE}
        %is_five = "tf.Equal"(%n, %c5) : (!i, !i) -> !b
        %y = "tf.IfRegion"(%is_five) ({{ "tf.Yield"(%x) : (!f) -> () }}, {{
          %negated = "tf.Neg"(%x) : (!f) -> !f
          "tf.Yield"(%negated) : (!f) -> () }}) {{is_stateless = true}} : (!b) -> !f"#
    ));
    for rows in shuffled(60) {
        pair.call(&[rows, 3]).unwrap();
    }
    assert!(pair.programs() <= 5, "{} programs", pair.programs());
}

#[test]
fn a_slice_is_clamped_and_an_index_is_refused_where_the_input_is_short() {
    let clamped = Pair::new(
        r#"%end = "tf.Const"() {value = dense<20> : tensor<1xi32>} : () -> !i
        %step = "tf.Const"() {value = dense<1> : tensor<1xi32>} : () -> !i
        %y = "tf.StridedSlice"(%x, %first, %end, %step) : (!f, !i, !i, !i) -> !f"#,
    );
    let indexed = Pair::new(r#"%y = "tf.GatherV2"(%x, %c8, %c0) : (!f, !i, !i) -> !f"#);
    for rows in shuffled(90).chain([0]) {
        clamped.call(&[rows, 3]).unwrap();
        assert_eq!(indexed.call(&[rows, 3]).is_ok(), rows > 8);
    }
}

#[test]
fn strided_layers_take_pictures_of_any_size() {
    let pool = |from: &str, to: &str| {
        let window = r#"ksize = [1, 3, 3, 1], strides = [1, 2, 2, 1], padding = "SAME""#;
        format!(r#"%{to} = "tf.MaxPool"(%{from}) {{{window}}} : (!f) -> !f"#)
    };
    let pair = Pair::new(&format!("{}\n{}", pool("x", "half"), pool("half", "y")));
    let widths = Vec::from_iter(shuffled(47));
    for (height, &width) in shuffled(300).zip(widths.iter().cycle()) {
        pair.call(&[1, 12 + height % 41, 12 + width, 2]).unwrap();
    }
    assert!(pair.programs() < 50, "{} programs", pair.programs());
}

#[test]
fn a_cache_that_grows_for_thousands_of_trips_needs_a_few_programs() {
    let pair = Pair::new(
        r#"%trips = "tf.Const"() {value = dense<5000> : tensor<i32>} : () -> !i
        %loop:2 = "tf.WhileRegion"(%c0, %x) ({
          ^bb0(%i: !i, %cache: !f):
            %goes_on = "tf.Less"(%i, %trips) : (!i, !i) -> !b
            "tf.Yield"(%goes_on) : (!b) -> ()
        }, {
          ^bb0(%i: !i, %cache: !f):
            %longer = "tf.ConcatV2"(%cache, %x, %c0) : (!f, !f, !i) -> !f
            %next = "tf.AddV2"(%i, %c1) : (!i, !i) -> !i
            "tf.Yield"(%next, %longer) : (!i, !f) -> ()
        }) {is_stateless = true} : (!i, !f) -> (!i, !f)
        %y = "tf.Sum"(%loop#1, %c0) : (!f, !i) -> !f"#,
    );
    let input = Tensor::new(&[1, 2], &[1f32, 2.0]).unwrap();
    let sums = pair.compiled.call(0, vec![input], &Interrupt::default()).unwrap();
    assert_eq!(sums, [Tensor::vector(&[5001f32, 10_002.0])]);
    assert!(pair.programs() < 20, "{} programs", pair.programs());
}

#[test]
fn a_shape_that_keeps_coming_gets_exact_kernels() {
    let pair = Pair::new(r#"%y = "tf.Sum"(%x, %c0) : (!f, !i) -> !f"#);
    if pair.compiled.module().compiler().is_none() {
        return;
    }
    let input = Tensor::new(&[300, 500], &vec![1f32; 150_000]).unwrap();
    let is_open = || {
        let steps = pair.compiled.profile(0, vec![input.clone()], &Interrupt::default()).unwrap();
        steps.iter().any(|step| step.name.contains('≤'))
    };
    pair.call(&[3, 500]).unwrap();
    pair.call(&[50, 500]).unwrap();
    assert!(is_open());
    let start = Instant::now();
    while is_open() {
        assert!(start.elapsed() < Duration::from_secs(120), "it never did");
    }
    pair.call(&[300, 500]).unwrap();
}

/// The op that makes `%to` from the rows `begin:end` of `%from`, where each bound names a vector of one element.
fn rows(to: &str, from: &str, begin: &str, end: &str) -> String {
    format!(r#"%{to} = "tf.StridedSlice"(%{from}, %{begin}, %{end}, %step) : (!f, !i, !i, !i) -> !f"#)
}

/// Defines each name as a vector of one element.
fn vectors(numbers: &[(&str, i32)]) -> String {
    let constant = |(name, n): &(&str, i32)| {
        format!(r#"%{name} = "tf.Const"() {{value = dense<{n}> : tensor<1xi32>}} : () -> !i"#) + "\n"
    };
    numbers.iter().map(constant).collect()
}

#[test]
fn a_clamp_that_the_next_slice_hides_still_holds() {
    let constants = vectors(&[("step", 1), ("most", 33), ("begin", -5), ("end", -2)]);
    let pair =
        Pair::new(&[constants, rows("head", "x", "first", "most"), rows("y", "head", "begin", "end")].join("\n"));
    for length in [200, 300, 250].into_iter().chain(shuffled(60)) {
        pair.call(&[length, 2]).unwrap();
    }
}

#[test]
fn either_of_two_sizes_may_be_the_lesser() {
    let sizes = r#"%shape = "tf.Shape"(%x) : (!f) -> !i
        %height = "tf.GatherV2"(%shape, %first, %c0) : (!i, !i, !i) -> !i
        %width = "tf.GatherV2"(%shape, %step, %c0) : (!i, !i, !i) -> !i
        %lesser = "tf.Minimum"(%height, %width) : (!i, !i) -> !i"#;
    let negated = r#"%y = "tf.Neg"(%head) : (!f) -> !f"#;
    for end in ["width", "lesser"] {
        let body = [&vectors(&[("step", 1)]), sizes, &rows("head", "x", "first", end), negated].join("\n");
        let pair = Pair::new(&body);
        for shape in [[3, 400], [5, 500], [4, 450], [6, 300], [9, 4], [2, 7], [30, 29], [5, 5]] {
            pair.call(&shape).unwrap();
        }
    }
}
