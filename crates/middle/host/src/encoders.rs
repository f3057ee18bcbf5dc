//! Ops that make pictures and sounds for people: encoders, and the drawing of boxes.

use tenrace_ir::{Graph, Kind, Op, keys};
use tenrace_tensor::{DType, Error, Result, Tensor, bail, ensure};

use crate::Kernel;
use crate::codecs::image::{jpeg, png};
use crate::codecs::wav;
use crate::node::{Node, one_result};
use crate::operands::{convert, dims, scalar_int};

/// The colours that boxes take in turn, unless the model gives its own.
#[rustfmt::skip]
const PALETTE: [f32; 40] = [
    1.0, 1.0, 0.0, 1.0,  0.0, 0.0, 1.0, 1.0,  1.0, 0.0, 0.0, 1.0,  0.0, 1.0, 0.0, 1.0,  0.5, 0.0, 0.5, 1.0,
    0.5, 0.5, 0.0, 1.0,  0.5, 0.0, 0.0, 1.0,  0.0, 0.0, 0.5, 1.0,  0.0, 1.0, 1.0, 1.0,  1.0, 0.0, 1.0, 1.0,
];

pub(crate) fn prepare(graph: &Graph, op: Op) -> Result<Option<Kernel>> {
    let node = Node { graph, op };
    let one_file = |file: Vec<u8>| Tensor::from_strings(&[], vec![file]);
    Ok(Some(match graph.kind(op) {
        Kind::TfEncodeWav => {
            one_result(move |inputs| one_file(wav::encode(&inputs[0], scalar_int(&inputs[1], "sample_rate")?)?))
        }
        Kind::TfEncodePng => {
            let level = node.get(keys::COMPRESSION)?;
            one_result(move |inputs| encode_pngs(&inputs[0], level))
        }
        Kind::TfEncodeJpeg => {
            let channels = node.choice(keys::FORMAT, &[("", None), ("grayscale", Some(1)), ("rgb", Some(3))])?;
            let encoding = jpeg_encoding(node)?;
            one_result(move |inputs| {
                let [.., found] = dims::<3>(&inputs[0], "image")?;
                ensure!(
                    channels.is_none_or(|wanted| wanted == found),
                    "`format` does not fit an image of {found} channels"
                );
                one_file(jpeg::encode(&inputs[0], &encoding)?)
            })
        }
        Kind::TfEncodeJpegVariableQuality => one_result(move |inputs| {
            let encoding = jpeg::Encoding {
                quality: scalar_int(&inputs[1], "quality")?,
                is_progressive: false,
                optimizes: false,
                halves_chroma: true,
                density: [300; 2],
                is_metric: false,
                xmp: Vec::new(),
            };
            one_file(jpeg::encode(&inputs[0], &encoding)?)
        }),
        Kind::TfDrawBoundingBoxes | Kind::TfDrawBoundingBoxesV2 => {
            one_result(|inputs| draw_boxes(&inputs[0], &inputs[1], inputs.get(2).filter(|colors| !colors.is_empty())))
        }
        _ => return Ok(None),
    }))
}

fn jpeg_encoding(node: Node) -> Result<jpeg::Encoding> {
    let density = |key| u16::try_from(node.get(key)?).map_err(|_| Error::invalid("a density must be from 0 to 65535"));
    Ok(jpeg::Encoding {
        quality: node.get(keys::QUALITY)?,
        is_progressive: node.get(keys::PROGRESSIVE)?,
        optimizes: node.get(keys::OPTIMIZE_SIZE)?,
        halves_chroma: node.get(keys::CHROMA_DOWNSAMPLING)?,
        density: [density(keys::X_DENSITY)?, density(keys::Y_DENSITY)?],
        is_metric: node.choice(keys::DENSITY_UNIT, &[("in", false), ("cm", true)])?,
        xmp: node.bytes(keys::XMP_METADATA)?,
    })
}

/// A file for each image of a batch.
fn encode_pngs(images: &Tensor, level: i64) -> Result<Tensor> {
    let Some((batch, &image)) = images.shape().split_last_chunk::<3>().filter(|_| !images.is_empty()) else {
        bail!("`image` must have rows, columns and channels, but has the shape {:?}", images.shape())
    };
    let each = images.bytes().chunks_exact((image.iter().product::<usize>() * images.dtype().size()).max(1));
    Tensor::from_strings(
        batch,
        each.map(|samples| png::encode(samples, images.dtype(), image, level)).collect::<Result<_>>()?,
    )
}

/// Draws the sides of each box that lie inside its image.
fn draw_boxes(images: &Tensor, boxes: &Tensor, colors: Option<&Tensor>) -> Result<Tensor> {
    let ([batch, height, width, depth], shape) = (dims(images, "images")?, dims::<3>(boxes, "boxes")?);
    ensure!(matches!(depth, 1 | 3 | 4), "the images must have 1, 3 or 4 channels, not {depth}");
    ensure!(shape[0] == batch && shape[2] == 4, "`boxes` must have the shape [{batch}, any, 4], not {shape:?}");
    let (colors, components) = match colors {
        Some(colors) => (colors.values::<f32>()?, dims::<2>(colors, "colors")?[1]),
        None if depth == 1 => (&[1.0][..], 1),
        None => (&PALETTE[..], 4),
    };
    ensure!(components >= depth, "a colour must have {depth} components, not {components}");
    let mut canvas = convert(images, DType::F32)?;
    let pictures = canvas.values_mut::<f32>()?.chunks_exact_mut((height * width * depth).max(1));
    for (pixels, boxes) in pictures.zip(boxes.values::<f32>()?.as_chunks::<4>().0.chunks(shape[1].max(1))) {
        for (corners, color) in boxes.iter().zip(colors.chunks_exact(components).cycle()) {
            let [top, left, bottom, right] =
                [0, 1, 2, 3].map(|side| (corners[side] * ([height, width][side % 2] - 1) as f32) as i64);
            let (rows, columns) =
                (top.max(0)..=bottom.min(height as i64 - 1), left.max(0)..=right.min(width as i64 - 1));
            let across = columns.clone().flat_map(|column| [(top, column), (bottom, column)]);
            let outline = across.chain(rows.clone().flat_map(|row| [(row, left), (row, right)]));
            for (row, column) in outline.filter(|(row, column)| rows.contains(row) && columns.contains(column)) {
                pixels[(row as usize * width + column as usize) * depth..][..depth].copy_from_slice(&color[..depth]);
            }
        }
    }
    convert(&canvas, images.dtype())
}
