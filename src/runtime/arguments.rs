//! Passes a kernel what its bindings declare.

use bytemuck::{bytes_of, cast_slice};

use super::run::Run;
use crate::codegen::args::{self, InterpreterArgs};
use crate::codegen::{Bindings, Bound, Bytecode};
use crate::device::{Buffer, Stream};
use crate::error::Result;
use crate::ir::{Literal, Scalar, ScratchId};

/// The bytes that follow a launch's [`args::PipelineArgs`].
pub struct BoundArgs {
    pub bytes: Vec<u8>,
    _pointed_to: Option<Buffer>,
}

/// All that the kernel reads must be on the device.
pub fn bind(run: &mut Run, bindings: &Bindings) -> Result<BoundArgs> {
    let resident: Vec<_> = bindings.resident.iter().map(|column| column.args()).collect();
    let stored: Vec<_> =
        bindings.stored.iter().map(|&(stage, at)| run.relation(stage).columns[at]).collect();
    let joins: Vec<_> = bindings.joins.iter().map(|&stage| run.relation(stage).join).collect();
    let scratch: Vec<_> = bindings.scratch.iter().map(|&id| scratch_address(run, id)).collect();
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
    let buffer = Buffer::queued(&run.stream, &arrays.concat())?;
    Ok(BoundArgs { bytes: buffer.address().to_ne_bytes().into(), _pointed_to: Some(buffer) })
}

/// The same, for the interpreter.
pub fn bind_bytecode(run: &mut Run, bytecode: &Bytecode) -> Result<BoundArgs> {
    let mut constants = bytecode.constants.clone();
    let mut write = |at: usize, bytes: &[u8]| constants[at..][..bytes.len()].copy_from_slice(bytes);
    for (at, bound) in &bytecode.bound {
        match *bound {
            Bound::Resident(ref column) => write(*at, bytes_of(&column.args())),
            Bound::Stored(stage, column) => {
                write(*at, bytes_of(&run.relation(stage).columns[column]))
            }
            Bound::Join(stage) => write(*at, bytes_of(&run.relation(stage).join)),
            Bound::Scratch(id) => write(*at, bytes_of(&scratch_address(run, id))),
        }
    }
    let (literals, heap) = upload(&run.stream, bytecode.literals.iter().map(|(_, it)| it))?;
    run.heaps.push(heap);
    bytecode.literals.iter().zip(&literals).for_each(|((at, _), it)| write(*at, bytes_of(it)));
    let buffer = Buffer::queued(&run.stream, &constants)?;
    let args = InterpreterArgs { constants: buffer.address(), program: bytecode.args };
    Ok(BoundArgs { bytes: bytes_of(&args).into(), _pointed_to: Some(buffer) })
}

fn scratch_address(run: &Run, id: ScratchId) -> u64 {
    run.scratch[id].as_ref().expect("a planned kernel reads it").address()
}

/// Returns the literals, and the heap of their strings.
fn upload<'a>(
    stream: &Stream,
    literals: impl IntoIterator<Item = &'a Literal>,
) -> Result<(Vec<args::Literal>, Buffer)> {
    let scalars = literals.into_iter().map(Literal::resolve).collect::<Result<Vec<_>>>()?;
    let texts = scalars.iter().filter_map(|scalar| match scalar {
        Scalar::Text(text) => Some(text),
        _ => None,
    });
    let heap = Buffer::queued(stream, &texts.flatten().copied().collect::<Vec<u8>>())?;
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
