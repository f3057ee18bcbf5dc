//! WAV files of 16-bit PCM.

use tenrace_tensor::{DType, Result, Tensor, bail, ensure};

/// The samples of a file by its channels, in [-1, 1), and its sample rate. Given counts cut the audio, or extend it
/// with silence and with copies of the last channel.
pub fn decode(file: &[u8], samples: Option<usize>, channels: Option<usize>) -> Result<(Tensor, u32)> {
    ensure!(file.starts_with(b"RIFF") && file.get(8..12) == Some(b"WAVE"), "this is not a WAV file");
    let (format, data) = format_and_data(&file[12..])?;
    ensure!(matches!(format.len(), 16 | 18), "the WAV format chunk must have 16 or 18 bytes, not {}", format.len());
    let half = |at: usize| u32::from(u16::from_le_bytes([format[at], format[at + 1]]));
    let word = |at: usize| half(at) | half(at + 2) << 16;
    let (encoding, held, rate, byte_rate, frame, bits) = (half(0), half(2), word(4), word(8), half(12), half(14));
    ensure!(encoding == 1 && bits == 16, "WAV must be 16-bit PCM, but has the format {encoding} and {bits} bits");
    let consistent = held > 0 && frame == 2 * held && byte_rate == rate.wrapping_mul(frame);
    ensure!(consistent, "the WAV header is at odds: {held} channels, {frame} bytes a sample, {byte_rate} a second");

    let frames = data.chunks_exact(frame as usize);
    let (samples, channels) = (samples.unwrap_or(frames.len()), channels.unwrap_or(held as usize));
    let mut audio = Tensor::zeros(DType::F32, &[samples, channels])?;
    for (row, frame) in audio.values_mut::<f32>()?.chunks_exact_mut(channels.max(1)).zip(frames) {
        for (channel, sample) in row.iter_mut().enumerate() {
            let at = 2 * channel.min(held as usize - 1);
            *sample = f32::from(i16::from_le_bytes([frame[at], frame[at + 1]])) / 32768.0;
        }
    }
    Ok((audio, rate))
}

/// A file of `audio`, which is samples by channels. What lies outside [-1, 1) is clipped.
pub fn encode(audio: &Tensor, rate: i64) -> Result<Vec<u8>> {
    let &[_, channels @ 1..0x8000] = audio.shape() else {
        bail!("`audio` must be samples by 1 to 32767 channels, but has the shape {:?}", audio.shape())
    };
    let Ok(rate @ 1..) = u32::try_from(rate) else { bail!("`sample_rate` must be positive, not {rate}") };
    let Ok(size) = u32::try_from(36 + 2 * audio.len()) else { bail!("the audio is too long for a WAV file") };
    let (channels, frame) = (channels as u32, 2 * channels as u32);
    // Two of the words hold a pair of halves: PCM and the channels, and the bytes of a frame and the bits of a sample.
    let format = [16, 1 | channels << 16, rate, rate.wrapping_mul(frame), frame | 16 << 16].map(u32::to_le_bytes);
    let mut file =
        [b"RIFF", &size.to_le_bytes()[..], b"WAVEfmt ", format.as_flattened(), b"data", &(size - 36).to_le_bytes()]
            .concat();
    file.extend(audio.values::<f32>()?.iter().flat_map(|sample| ((sample * 32768.0).round() as i16).to_le_bytes()));
    Ok(file)
}

/// The bodies of the two chunks that matter.
fn format_and_data(mut rest: &[u8]) -> Result<(&[u8], &[u8])> {
    let (mut format, mut data) = (None, None);
    while !rest.is_empty() {
        let Some((&[name @ .., a, b, c, d], after)) = rest.split_first_chunk::<8>() else {
            bail!("the WAV file ends inside the header of a chunk")
        };
        let size = u32::from_le_bytes([a, b, c, d]) as usize;
        let (body, after) = after.split_at(size.min(after.len()));
        let slot = match &name {
            b"fmt " => &mut format,
            b"data" => &mut data,
            _ => &mut None,
        };
        ensure!(slot.replace(body).is_none(), "the WAV file has two \"{}\" chunks", name.escape_ascii());
        ensure!(body.len() == size || &name != b"data", "the WAV data has {} of its {size} bytes", body.len());
        // A chunk of an odd size should be followed by a zero, which not every writer knows.
        rest = after.strip_prefix(&[0]).filter(|_| size % 2 == 1).unwrap_or(after);
    }
    let Some(chunks) = format.zip(data) else { bail!("the WAV file lacks its format or its data") };
    Ok(chunks)
}
