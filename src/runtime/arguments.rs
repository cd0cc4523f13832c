//! Passes a kernel what its bindings declare.

use bytemuck::cast_slice;

use super::run::Run;
use crate::codegen::{Bindings, args};
use crate::device::{Buffer, Stream};
use crate::error::Result;
use crate::ir::{Literal, Scalar};

/// The bytes that follow a launch's [`args::PipelineArgs`].
pub struct BoundArgs {
    pub bytes: Vec<u8>,
    _pointed_to: Option<Buffer>,
}

/// All that the kernel reads must be on the device.
pub fn bind(run: &mut Run, bindings: &Bindings) -> Result<BoundArgs> {
    let resident: Vec<_> = bindings.resident.iter().map(|column| column.reader().1).collect();
    let stored: Vec<_> =
        bindings.stored.iter().map(|&(stage, at)| run.relation(stage).columns[at]).collect();
    let joins: Vec<_> = bindings.joins.iter().map(|&stage| run.relation(stage).join).collect();
    let address =
        |&id: &usize| run.scratch[id].as_ref().expect("a planned kernel reads it").address();
    let scratch: Vec<_> = bindings.scratch.iter().map(address).collect();
    let (literals, heap) = upload(&run.stream, &bindings.literals)?;
    run.heaps.push(heap);
    let arrays: [&[u8]; 5] = [
        cast_slice(&resident),
        cast_slice(&stored),
        cast_slice(&joins),
        cast_slice(&scratch),
        cast_slice(&literals),
    ];
    if bindings.fits_arguments() {
        return Ok(BoundArgs { bytes: arrays.concat(), _pointed_to: None });
    }
    let buffer = Buffer::from_slice(&run.stream, &arrays.concat())?;
    Ok(BoundArgs { bytes: buffer.address().to_ne_bytes().into(), _pointed_to: Some(buffer) })
}

/// Returns the literals, and the heap of their strings.
fn upload(stream: &Stream, literals: &[Literal]) -> Result<(Vec<args::Literal>, Buffer)> {
    let scalars = literals.iter().map(Literal::resolve).collect::<Result<Vec<_>>>()?;
    let texts = scalars.iter().filter_map(|scalar| match scalar {
        Scalar::Text(text) => Some(text),
        _ => None,
    });
    let heap = Buffer::from_slice(stream, &texts.flatten().copied().collect::<Vec<u8>>())?;
    let mut next_text = heap.address();
    let encode = |scalar: &Scalar| match scalar {
        Scalar::Null => args::Literal::default(),
        Scalar::Bits(bits) => {
            args::Literal { low: *bits as u64, high: (bits >> 64) as u64, valid: 1 }
        }
        Scalar::Text(text) => {
            let literal = args::Literal { low: next_text, high: text.len() as u64, valid: 1 };
            next_text += literal.high;
            literal
        }
    };
    Ok((scalars.iter().map(encode).collect(), heap))
}
