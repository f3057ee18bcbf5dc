//! Updates of a few rows of a large variable, which write only those rows.

use std::sync::atomic::{AtomicBool, Ordering};

use tenrace_runtime::Session;
use tenrace_tensor::{DType, Tensor};

use crate::{assert_fails, call, fork, ints, load};

const HANDLE: &str =
    r#"%v = "tf.VarHandleOp"() {shared_name = "v", dtype = i32, shape = #tf_type.shape<*>} : () -> !r"#;
const ROWS: usize = 1000;
const WIDTH: usize = 64;

/// `add` adds `%x` to rows of the variable and gives nothing. `swap` gives the rows that it replaces.
fn table(name: &str) -> Session {
    let text = format!(
        r#"func.func @set(%x: !i) {{ {HANDLE}
          "tf.AssignVariableOp"(%v, %x) : (!r, !i) -> ()
          return }}
        func.func @get() -> !i {{ {HANDLE}
          %0 = "tf.ReadVariableOp"(%v) : (!r) -> !i
          return %0 : !i }}
        func.func @add(%rows: !i, %x: !i) {{ {HANDLE}
          "tf.ResourceScatterAdd"(%v, %rows, %x) : (!r, !i, !i) -> ()
          return }}
        func.func @swap(%rows: !i, %x: !i) -> !i {{ {HANDLE}
          %old = "tf.ResourceGather"(%v, %rows) : (!r, !i) -> !i
          "tf.ResourceScatterUpdate"(%v, %rows, %x) : (!r, !i, !i) -> ()
          return %old : !i }}"#
    );
    let session = load(name, &text);
    call(&session, "set", &[Tensor::zeros(DType::I32, &[ROWS, WIDTH]).unwrap()]).unwrap();
    session
}

fn get(session: &Session) -> Tensor {
    call(session, "get", &[]).unwrap().remove(0)
}

fn first_of_row(table: &Tensor, row: usize) -> i32 {
    table.values::<i32>().unwrap()[row * WIDTH]
}

fn address(session: &Session) -> usize {
    get(session).bytes().as_ptr().addr()
}

#[test]
fn a_scatter_keeps_the_memory_of_its_variable_whatever_the_count_of_rows() {
    let session = table("in_place");
    let before = address(&session);
    for count in [1, 2, 3, 9, 5, 1] {
        call(&session, "add", &[ints(&vec![7; count]), Tensor::scalar(1)]).unwrap();
        assert_eq!(address(&session), before);
    }
    let old = call(&session, "swap", &[ints(&[7]), Tensor::scalar(-1)]).unwrap();
    assert_eq!(old, [Tensor::new(&[1, WIDTH], &[21; WIDTH]).unwrap()]);
    assert_eq!(address(&session), before);
    assert_eq!([6, 7].map(|row| first_of_row(&get(&session), row)), [0, -1]);
}

#[test]
fn a_value_that_was_read_before_never_changes() {
    let session = table("snapshot");
    let snapshot = get(&session);
    call(&session, "add", &[ints(&[7]), Tensor::scalar(5)]).unwrap();
    assert_eq!([first_of_row(&snapshot, 7), first_of_row(&get(&session), 7)], [0, 5]);

    let other = fork(&session);
    call(&other, "set", &[get(&session)]).unwrap();
    call(&other, "add", &[ints(&[7]), Tensor::scalar(1)]).unwrap();
    assert_eq!([first_of_row(&get(&session), 7), first_of_row(&get(&other), 7)], [5, 6]);
}

#[test]
fn a_scatter_that_fails_writes_no_row() {
    let session = table("failure");
    for count in 1..6 {
        let rows = [vec![7; count], vec![1000]].concat();
        assert_fails(call(&session, "add", &[ints(&rows), Tensor::scalar(1)]), "the index 1000 is not in [0, 1000)");
    }
    assert_eq!(get(&session), Tensor::zeros(DType::I32, &[ROWS, WIDTH]).unwrap());
}

#[test]
fn a_reader_never_sees_half_an_update() {
    let (session, is_done) = (table("readers"), AtomicBool::new(false));
    let rows = ints(&Vec::from_iter((0..100).map(|row| 10 * row)));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                let table = get(&session);
                assert_eq!(first_of_row(&table, 990), first_of_row(&table, 0));
                drop(table);
                std::thread::yield_now();
            }
        });
        for _ in 0..2000 {
            call(&session, "add", &[rows.clone(), Tensor::scalar(1)]).unwrap();
        }
        is_done.store(true, Ordering::Relaxed);
    });
    assert_eq!(first_of_row(&get(&session), 500), 2000);
}
