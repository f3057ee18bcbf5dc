//! `--max-memory`, and ending with a message where memory runs out.
//!
//! A tensor that does not fit is an ordinary error, which names its node. Rust aborts on any other allocation that
//! fails, and that is turned into exit status 1 here.

use tenrace_tensor::{Error, Result};

pub fn size(text: &str) -> Result<u64, &'static str> {
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = text[number.len()..].to_lowercase();
    let power = ["", "k", "m", "g", "t"].iter().position(|it| *it == unit.trim_end_matches('b').trim_end_matches('i'));
    let number = number.trim().parse::<f64>().ok().filter(|number| *number > 0.0);
    let bytes = number.zip(power).map(|(number, power)| number * 1024f64.powi(power as i32));
    bytes.map(|bytes| bytes as u64).ok_or("it is not a size, such as 512M or 4G")
}

/// Has the system refuse this process more than `bytes` of writable memory.
pub fn limit(bytes: Option<u64>) -> Result<()> {
    tenrace_platform::report_exhausted_memory();
    bytes.map_or(Ok(()), tenrace_platform::limit_memory).map_err(|error| Error::from(error).within("--max-memory"))
}
