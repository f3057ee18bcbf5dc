//! Winograd's convolutions are used on trained filters and ordinary activations, and nowhere that a user could tell.

use fastrand::Rng;
use tenrace_prims::{Builder, Interrupt, Prim, Program, interpret};
use tenrace_tensor::{DType::F32, Tensor};

use crate::with_cache;

const CHANNELS: usize = 32;
const IMAGE: [usize; 4] = [1, 18, 21, CHANNELS];

/// About normal, with a deviation of 1.
fn normal(rng: &mut Rng) -> f32 {
    (0..12).map(|_| rng.f32()).sum::<f32>() - 6.0
}

/// A tensor whose elements come from their indices and a random number.
fn tensor(shape: [usize; 4], element: impl Fn([usize; 4], f32) -> f32) -> Tensor {
    let mut rng = Rng::with_seed(shape[0] as u64);
    let index = |at: usize| std::array::from_fn(|axis| at / shape[axis + 1..].iter().product::<usize>() % shape[axis]);
    let values = (0..shape.iter().product()).map(|at| element(index(at), normal(&mut rng)));
    Tensor::new(&shape, &Vec::from_iter(values)).unwrap()
}

fn filter(weight: impl Fn([usize; 4], f32) -> f32) -> Tensor {
    tensor([3, 3, CHANNELS, CHANNELS], weight)
}

fn convolution(shape: &[usize], filter: &Tensor, padding: i64) -> Program {
    let mut builder = Builder::new();
    let operands = [builder.argument(F32, shape), builder.constant(filter.clone())];
    let conv = Prim::Conv {
        strides: vec![1; 2],
        dilations: vec![1; 2],
        input_dilations: vec![1; 2],
        low: vec![padding; 2],
        high: vec![padding; 2],
        groups: 1,
        accumulator: F32,
        result: F32,
    };
    let result = builder.apply(conv, &operands).unwrap();
    builder.finish(&[result])
}

/// Holds each output to the size of its own terms, and says whether the transforms gave it.
fn check_padded(image: &Tensor, filter: &Tensor, padding: i64) -> bool {
    let reference = |image: &Tensor, filter: &Tensor| {
        let program = convolution(image.shape(), filter, padding);
        interpret(&program, std::slice::from_ref(image), &Interrupt::default()).unwrap()[0].to_f64s().unwrap()
    };
    let sizes = |x: &Tensor| tenrace_prims::evaluate(&Prim::Abs, &[x]).unwrap();
    let expected = reference(image, filter);
    let terms = reference(&sizes(image), &sizes(filter));

    let [first, second] = with_cache(128 << 10).map(|compiler| {
        let plan = compiler.compile(&convolution(image.shape(), filter, padding)).unwrap();
        let inputs = std::slice::from_ref(image);
        let outputs = plan.run(&mut inputs.to_vec(), &[], &Interrupt::default()).unwrap();
        for (index, got) in outputs[0].to_f64s().unwrap().into_iter().enumerate() {
            let (want, allowed) = (expected[index], 2e-5 * terms[index]);
            let is_close = want.is_finite() && (got - want).abs() <= allowed;
            assert!(is_close || got == want || (got.is_nan() && want.is_nan()), "output {index} is {got}, not {want}");
        }
        let (_, steps) = plan.profile(&mut inputs.to_vec(), &[], &Interrupt::default()).unwrap();
        steps.iter().any(|step| step.name.contains("winograd"))
    });
    first && second
}

fn check(image: &Tensor, filter: &Tensor) -> bool {
    check_padded(image, filter, 1)
}

fn trained() -> Tensor {
    filter(|_, random| 0.1 * random)
}

#[test]
fn ordinary_activations_of_any_size_use_the_transforms() {
    for (shape, outputs, padding) in [([1, 16, 16, 32], 32, 1), ([2, 15, 30, 41], 37, 0), ([1, 61, 11, 48], 49, 2)] {
        let filter = tensor([3, 3, shape[3], outputs], |_, random| random);
        assert!(check_padded(&tensor(shape, |_, random| random.max(0.0)), &filter, padding), "{shape:?}");
    }
    for scale in [0.0, 1e-12, 1e12] {
        assert!(check(&tensor(IMAGE, |_, random| scale * random), &trained()), "{scale}");
    }
}

#[test]
fn trained_filters_use_the_transforms_in_the_forms_that_files_hold_them() {
    let image = tensor(IMAGE, |_, random| random);
    assert!(check(&image, &filter(|_, random| (random * 40.0).round() * 0.0031)), "rounded to 8 bits");
    assert!(check(&image, &filter(|[.., output], random| random * 10f32.powi(-(output as i32 % 9)))), "scaled");
    let with_dead_channels = filter(|[.., input, output], random| if input == 3 || output == 5 { 0.0 } else { random });
    assert!(check(&image, &with_dead_channels));
}

#[test]
fn lone_blank_pixels_cause_no_retry() {
    let image = tensor(IMAGE, |[_, row, column, _], random| if (row + column) % 3 == 0 { 0.0 } else { random });
    assert!(check(&image, &trained()));
}

#[test]
fn no_value_reaches_an_output_whose_window_misses_it() {
    for (place, value) in [3e2, 1e3, 3e3, -9999.0, 1e20, f32::MAX, f32::INFINITY, f32::NAN].into_iter().enumerate() {
        let spike = [0, 3 + place, 20 - 2 * place, 5 * place % CHANNELS];
        let image = tensor(IMAGE, |index, random| if index == spike { value } else { random });
        let used_transforms = check(&image, &trained());
        assert!(value.abs() < 2e3 || !used_transforms, "{value}");
    }
}

#[test]
fn a_loud_channel_with_small_weights_hides_no_spike_in_another() {
    let filter = filter(|[.., input, _], random| if input == 0 { 1e-7 * random } else { random });
    let image = |spike: f32| {
        tensor(IMAGE, |index, random| match index {
            [0, 7, 7, 1] => spike,
            [.., 0] => 1e7 * random,
            _ => random,
        })
    };
    assert!(check(&image(1.0), &filter));
    assert!(!check(&image(1e7), &filter));
}

#[test]
fn a_sum_of_zeros_is_zero() {
    for scale in [1.0, 1e-25] {
        let image = tensor(IMAGE, |[_, row, ..], random| if row < 6 { scale * random } else { 0.0 });
        assert!(!check(&image, &trained()), "{scale}");
    }
}

#[test]
fn written_filters_never_use_the_transforms() {
    let only = |is_kept: bool, weight: f32| if is_kept { weight } else { 0.0 };
    let filters = [
        ("cross", filter(|[row, column, input, output], _| only(input == output && (row == 1 || column == 1), 1.0))),
        ("whole numbers", filter(|_, random| (random * 3000.0).round())),
        ("sixteenths", filter(|_, random| (random * 50.0).round() / 16.0)),
        ("box blur", filter(|_, _| 1.0 / 9.0)),
        ("each channel alone", filter(|[.., input, output], random| only(input == output, random))),
        ("one channel unread", filter(|[.., input, output], random| only((input, output) != (2, 9), random))),
        ("masked", filter(|[row, column, ..], random| only((row, column) != (2, 2), random))),
    ];
    let image = tensor(IMAGE, |_, random| (2.0 * random).round());
    for (name, filter) in filters {
        assert!(!check(&image, &filter), "{name}");
    }
}
