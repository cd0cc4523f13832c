//! Decides whether a pipeline runs on its own kernel or on the interpreter.

use std::time::Instant;

use super::gpu_kernels::GpuKernels;
use super::run::Run;
use crate::codegen::args::{InterpretedResetArgs, ResetArgs};
use crate::codegen::{Kernel, interpreter_source};
use crate::device::{Buffer, Module, Stream};
use crate::error::Result;

/// A kernel is worth compiling once the interpreter has run its instructions on this many chunks' rows
/// between them, which takes a card about a tenth of a millisecond.
const WORK_TO_COMPILE: usize = 128;

pub struct Tier<'k> {
    kernel: &'k Kernel,
    pub module: Module,
    pub is_compiled: bool,
}

impl<'k> Tier<'k> {
    /// For a pipeline that starts. It costs more to start on the interpreter, so a kernel that is
    /// wanted again pays, however few its rows.
    pub fn to_start(run: &Run, kernel: &'k Kernel) -> Result<Self> {
        Self::choose(run, kernel, 0.5)
    }

    pub fn for_rows(run: &Run, kernel: &'k Kernel, rows: usize) -> Result<Self> {
        let work = rows as f64 * kernel.bytecode.instructions as f64;
        Self::choose(
            run,
            kernel,
            work / (WORK_TO_COMPILE * run.stream.gpu().full_chunk_rows()) as f64,
        )
    }

    fn choose(run: &Run, kernel: &'k Kernel, gain: f64) -> Result<Self> {
        let (gpu, start) = (run.stream.gpu(), Instant::now());
        let compiled = match run.kernels {
            _ if kernel.bytecode.is_incomplete => Some(Module::load(gpu, &kernel.source)?),
            _ if !kernel.is_compilable() => None,
            GpuKernels::Interpreted => None,
            GpuKernels::Compiled => Some(Module::load(gpu, &kernel.source)?),
            GpuKernels::Tiered => match gpu.draw_tier() {
                Some(is_ready) => {
                    is_ready.then(|| Module::load(gpu, &kernel.source)).transpose()?
                }
                None => Module::once_it_pays(gpu, &kernel.source, gain),
            },
        };
        let is_compiled = compiled.is_some();
        let module = compiled.map_or_else(|| Module::load(gpu, interpreter_source(gpu)), Ok)?;
        run.context.metrics.record_compilation(start.elapsed());
        Ok(Self { kernel, module, is_compiled })
    }

    /// # Safety
    /// The states exist, and are those of the kernel's sink.
    pub unsafe fn reset_states(&self, stream: &Stream, reset: ResetArgs) -> Result<()> {
        let (count, bytecode) = (reset.count as usize, &self.kernel.bytecode);
        if self.is_compiled {
            // SAFETY: the caller's promise.
            return unsafe { self.module.launch(stream, "reset_states", count, &reset) };
        }
        let constants = Buffer::queued(stream, &bytecode.constants)?;
        let (constants_at, state) = (constants.address(), bytecode.args.state);
        let args = InterpretedResetArgs { reset, constants: constants_at, state };
        // SAFETY: the caller's promise. It reads only the list of accumulators, which is not bound.
        unsafe { self.module.launch(stream, "reset_states", count, &args) }
    }
}
