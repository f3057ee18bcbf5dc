//! Asks the iris model, which `build.rs` has compiled, about one flower.

mod iris {
    include!(concat!(env!("OUT_DIR"), "/iris.rs"));
}

fn main() -> Result<(), iris::Error> {
    let mut scratch = vec![0; iris::SCRATCH_BYTES];
    let (mut setosa, mut versicolor, mut virginica) = ([0.0], [0.0], [0.0]);
    iris::run(&[5.9, 3.0, 4.2, 1.5], &mut setosa, &mut versicolor, &mut virginica, &mut scratch)?;
    println!("setosa {:.3}  versicolor {:.3}  virginica {:.3}", setosa[0], versicolor[0], virginica[0]);
    Ok(())
}
