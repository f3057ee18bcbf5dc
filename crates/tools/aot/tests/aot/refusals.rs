//! What cannot be compiled.

use tenrace_aot::{Request, Shapes, SizeRange};

use crate::request;

/// The message, after making sure that nothing was written.
fn refusal(request: Request, output: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let error = request.write(&folder.path().join(output)).unwrap_err();
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    error.message
}

/// Whether the line that mentions `place` comes under a cause that mentions `cause`.
fn blames(message: &str, place: &str, cause: &str) -> bool {
    let Some((before, _)) = message.split_once(place) else { return false };
    before.lines().rfind(|line| !line.starts_with("    ")).is_some_and(|line| line.contains(cause))
}

#[test]
fn every_node_at_fault_is_named_under_its_cause() {
    let message = refusal(request("refused", "several"), "m.o");
    let expected = [
        ("input 'input_0'", "no strings"),
        ("'length'", "no strings"),
        ("'unique'", "size depends on the data"),
        ("'filled'", "size depends on the data"),
        ("'table'", "no tables"),
        ("'find'", "no tables"),
        ("--shape input_3=1x2", "every size must be known"),
    ];
    for (place, cause) in expected {
        assert!(blames(&message, place, cause), "{place}: {message}");
    }
}

#[test]
fn a_loop_is_named_unless_a_node_inside_it_is_at_fault() {
    let message = refusal(request("refused", "loops"), "m.o");
    assert!(blames(&message, "'growing'", "must keep its shape"), "{message}");
    assert!(blames(&message, "'below'", "size depends on the data") && !message.contains("'outer'"), "{message}");
}

#[test]
fn wrong_settings_are_explained() {
    let base = || request("compiled", "product");
    let fixed = |&size: &usize| SizeRange::fixed(size);
    let shaped = |shapes: &[(&str, &[usize])]| Request {
        shapes: Shapes(
            shapes.iter().map(|(name, shape)| (name.to_string(), shape.iter().map(fixed).collect())).collect(),
        ),
        ..base()
    };
    let cases = [
        (Request { target: Some("x86_64-unknown-freebsd".into()), ..base() }, "the targets are x86_64-linux-gnu"),
        (Request { target: Some("armv7-unknown-linux-gnueabi".into()), ..base() }, "armv7-linux-gnueabihf"),
        (Request { cpu: Some("neon".into()), ..base() }, "choose from avx2"),
        (Request { name: Some("a-b".into()), ..base() }, "must be a letter"),
        (Request { signature: Some("other".into()), ..base() }, "no signature named 'other'"),
        (shaped(&[("z", &[1])]), "'z', which is not an input"),
        (shaped(&[("input_0", &[1])]), "cannot have the shape [1]"),
        (shaped(&[("input_0", &[1, 1]), ("input_0", &[1, 2])]), "has two shapes"),
        (shaped(&[("input_0", &[usize::MAX / 2, 3])]), "input 'input_0'"),
        (shaped(&[("input_0", &[2, 3]), ("input_1", &[4, 4])]), "tf.MatMul"),
    ];
    for (request, expected) in cases {
        let message = refusal(request, "m.o");
        assert!(message.contains(expected), "{expected}: {message}");
    }
    assert!(refusal(base(), "m.so").contains("must end in .o"));
}
