//! Asks the iris model about one flower: `cargo run -- ../iris`.

use tenrace::{Model, Tensor};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let model = Model::load(std::env::args_os().nth(1).ok_or("give the model's folder")?)?;
    let flowers = Tensor::new(&[1, 4], &[5.9f32, 3.0, 4.2, 1.5])?;
    let outputs = model.signature("serving_default")?.call([("flowers", flowers)])?;
    println!("versicolor {:.3}", outputs["versicolor"].values::<f32>()?[0]);
    Ok(())
}
