//! Loops that assign variables, which run as compiled bursts.

use std::time::{Duration, Instant};

use tenrace_runtime::{Interrupt, Session};
use tenrace_tensor::{ErrorKind, Tensor};

use crate::{assert_fails, call, load};

const HANDLES: &str = r#"
    %a = "tf.VarHandleOp"() {shared_name = "a", dtype = i64, shape = #tf_type.shape<>} : () -> !r
    %b = "tf.VarHandleOp"() {shared_name = "b", dtype = i64, shape = #tf_type.shape<>} : () -> !r
    %zero = "tf.Const"() {value = dense<0> : tensor<i64>} : () -> tensor<i64>
    %one = "tf.Const"() {value = dense<1> : tensor<i64>} : () -> tensor<i64>"#;

/// Each trip of `run` counts in `a`, asserts that it is not the trip `%bad`, and then counts in `b`.
fn counters(name: &str) -> Session {
    let text = format!(
        r#"func.func @clear() {{ {HANDLES}
          "tf.AssignVariableOp"(%a, %zero) : (!r, tensor<i64>) -> ()
          "tf.AssignVariableOp"(%b, %zero) : (!r, tensor<i64>) -> ()
          return }}
        func.func @get() -> (!l, !l) {{ {HANDLES}
          %0 = "tf.ReadVariableOp"(%a) : (!r) -> !l
          %1 = "tf.ReadVariableOp"(%b) : (!r) -> !l
          return %0, %1 : !l, !l }}
        func.func @run(%trips: tensor<i64>, %bad: tensor<i64>, %note: tensor<f32>) -> tensor<i64> {{ {HANDLES}
          %made = "tf.WhileRegion"(%zero) ({{
            ^bb0(%i: tensor<i64>):
              %goes_on = "tf.Less"(%i, %trips) : (tensor<i64>, tensor<i64>) -> tensor<i1>
              "tf.Yield"(%goes_on) : (tensor<i1>) -> ()
          }}, {{
            ^bb0(%i: tensor<i64>):
              "tf.AssignAddVariableOp"(%a, %one) : (!r, tensor<i64>) -> ()
              %is_good = "tf.NotEqual"(%i, %bad) : (tensor<i64>, tensor<i64>) -> tensor<i1>
              "tf.Assert"(%is_good, %i, %note, %is_good) : (tensor<i1>, tensor<i64>, tensor<f32>, tensor<i1>) -> ()
              "tf.AssignAddVariableOp"(%b, %one) : (!r, tensor<i64>) -> ()
              %next = "tf.AddV2"(%i, %one) : (tensor<i64>, tensor<i64>) -> tensor<i64>
              "tf.Yield"(%next) : (tensor<i64>) -> ()
          }}) {{is_stateless = false}} : (tensor<i64>) -> tensor<i64>
          return %made : tensor<i64> }}"#
    );
    let session = load(name, &text);
    call(&session, "clear", &[]).unwrap();
    session
}

fn inputs(trips: i64, bad: i64) -> Vec<Tensor> {
    vec![Tensor::scalar(trips), Tensor::scalar(bad), Tensor::scalar(-1.5f32)]
}

fn counts(session: &Session) -> Vec<i64> {
    call(session, "get", &[]).unwrap().iter().map(|count| count.to_i64s().unwrap()[0]).collect()
}

#[test]
fn every_trip_is_made_and_none_by_the_host() {
    let session = counters("bursts");
    // Bursts end after 1, 5, 21 and 85 trips.
    for trips in [0, 1, 4, 5, 6, 21, 1000] {
        call(&session, "clear", &[]).unwrap();
        assert_eq!(call(&session, "run", &inputs(trips, -1)).unwrap(), [Tensor::scalar(trips)]);
        assert_eq!(counts(&session), [trips, trips]);
    }
    let index = session.module().find(Some("run")).unwrap();
    let steps = session.profile(index, inputs(1000, -1), &Interrupt::default()).unwrap();
    assert!(steps.iter().all(|step| step.name != "tf.AssignVariableOp" && step.name != "tf.Assert"), "{steps:?}");
}

#[test]
fn a_failed_assertion_keeps_the_writes_before_it_and_no_others() {
    let session = counters("failed_burst");
    assert_fails(call(&session, "run", &inputs(1000, 300)), "assertion failed: [300] [-1.5] [false]");
    assert_eq!(counts(&session), [301, 300]);
}

#[test]
fn a_loop_that_is_cancelled_keeps_what_it_has_assigned() {
    let session = counters("cancelled_burst");
    let index = session.module().find(Some("run")).unwrap();
    call(&session, "run", &inputs(0, -1)).unwrap();
    let interrupt = Interrupt { deadline: Some(Instant::now() + Duration::from_millis(300)), ..Interrupt::default() };
    assert_eq!(session.call(index, inputs(i64::MAX, -1), &interrupt).unwrap_err().kind, ErrorKind::Cancelled);
    let counts = counts(&session);
    assert!(counts[0] > 0 && counts[0] == counts[1], "{counts:?}");
}
