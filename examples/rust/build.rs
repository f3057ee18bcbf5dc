fn main() -> Result<(), tenrace::Error> {
    tenrace::Compilation::new("../iris").shape("flowers", &[1, 4]).link("iris")?;
    Ok(())
}
