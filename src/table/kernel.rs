//! Compiles and launches a user's own kernel.

use std::sync::Arc;

use bytemuck::Pod;

use super::data::{Input, Output, Reader, Writer};
use super::view::TableView;
use crate::device::{ALL_OF_CUDA, Gpu, Grid, Module, Stream};
use crate::error::{Error, Result};

/// A kernel of your own, compiled against the table's headers and cached like the library's.
///
/// ```no_run
/// use datafusion_cuda::{Gpu, HashTable, Kernel, Sum};
///
/// const SOURCE: &str = r#"
/// extern "C" __global__ void count_digits(Table table, const unsigned* keys, unsigned count) {
///   const unsigned row = blockIdx.x * blockDim.x + threadIdx.x;
///   if (row < count)
///     table.insert(keys[row] % 10, 1);
/// }"#;
///
/// let gpu = Gpu::open(0)?;
/// let mut table = HashTable::<u32, u32, Sum>::with_capacity(&gpu, 10)?;
/// let kernel = Kernel::compile(&gpu, &(table.cuda_declaration("Table") + SOURCE), "count_digits")?;
/// let arguments = kernel.arguments().view(table.view(3)).input(&[17u32, 27, 8]).value(3u32);
/// // SAFETY: these are the kernel's arguments, and it reads three keys.
/// unsafe { arguments.launch(1, 32) }?;
/// # Ok::<(), datafusion_cuda::Error>(())
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("Kernel({name:?})")]
pub struct Kernel {
    stream: Stream,
    module: Module,
    source: Arc<str>,
    name: Arc<str>,
}

impl Kernel {
    /// Compiles `source`, which has an `extern "C" __global__` function of this name.
    pub fn compile(gpu: &Gpu, source: &str, name: &str) -> Result<Self> {
        let prelude = format!("{ALL_OF_CUDA}#include \"dfcuda/platform.cuh\"\n#line 1");
        let module = Module::load(gpu, &format!("{prelude}\n{source}\nDFCUDA_EXPORT({name})\n"))?;
        Ok(Self { stream: Stream::new(gpu)?, module, source: source.into(), name: name.into() })
    }

    /// Starts the list of arguments for one launch.
    pub fn arguments(&self) -> KernelArguments<'_> {
        let (bytes, finishers, shared_bytes, error) = Default::default();
        KernelArguments { kernel: self, bytes, finishers, shared_bytes, error }
    }
}

/// Holds an argument's memory until the kernel is queued, and then brings its results back.
type Finisher<'a> = Box<dyn FnOnce() -> Result<()> + 'a>;

/// A [`Kernel`]'s arguments, in order. An error in one of them is returned by [`Self::launch`].
#[derive(derive_more::Debug)]
#[must_use]
#[debug("KernelArguments {{ kernel: {kernel:?}, .. }}")]
pub struct KernelArguments<'a> {
    kernel: &'a Kernel,
    bytes: Vec<Vec<u8>>,
    finishers: Vec<Finisher<'a>>,
    shared_bytes: usize,
    error: Option<Error>,
}

impl<'a> KernelArguments<'a> {
    /// A table, for a parameter of the type that its `cuda_declaration` names.
    pub fn view(self, view: TableView<'a>) -> Self {
        let position = self.bytes.len();
        self.push(|kernel| {
            if !view.table.stream().gpu().is(kernel.stream.gpu()) {
                return Err(Error::InvalidInput(
                    "the table is on another Gpu than the kernel".into(),
                ));
            }
            if !kernel.source.contains(&view.table.layout().declaration()) {
                let message = "the kernel's source lacks this table's cuda_declaration";
                return Err(Error::InvalidInput(message.into()));
            }
            let table_stream = view.table.stream().clone();
            let (args, absorb) = view.lend(position)?;
            let order = kernel.stream.order_with(&table_stream)?;
            Ok((args, move || {
                drop(order);
                absorb()
            }))
        })
    }

    /// A `const T*`. Data on the host is copied to the device, and may have no NULL.
    pub fn input<T: Pod>(self, input: &'a (impl Input<T> + ?Sized)) -> Self {
        self.push(|kernel| {
            let reader = Reader::new(&kernel.stream, input)?.without_nulls("item")?;
            let rows = reader.all()?;
            Ok((rows.address, move || {
                drop((rows, reader));
                Ok(())
            }))
        })
    }

    /// A `T*`. Data on the host is copied to the device, and back after the launch.
    pub fn output<T: Pod>(self, output: &'a mut (impl Output<T> + ?Sized)) -> Self {
        self.push(|kernel| {
            let mut writer = Writer::new(&kernel.stream, output, 0)?;
            let target = writer.contents()?;
            Ok((target.address, move || writer.finish(target)))
        })
    }

    /// A number or a plain struct.
    pub fn value<T: Pod>(self, value: T) -> Self {
        self.push(|_| Ok((value, || Ok(()))))
    }

    /// Gives each block this much dynamic shared memory, at `dfcuda::shared_memory()`.
    ///
    /// With the kernel's static shared memory, it may come to all that the card gives a block.
    pub fn shared_bytes(mut self, bytes: usize) -> Self {
        self.shared_bytes = bytes;
        self
    }

    /// Runs the kernel. With a view or an output on the host, it waits for the kernel to end.
    ///
    /// # Safety
    /// The arguments match the kernel's parameters, the kernel stays within their bounds, and it
    /// keeps to the phases of each table's policy.
    pub unsafe fn launch(self, blocks: u32, block_threads: u32) -> Result<()> {
        let Self { kernel, bytes, finishers, shared_bytes, error } = self;
        error.map_or(Ok(()), Err)?;
        if !(1..=1024).contains(&block_threads) {
            let message = format!("a block has 1 to 1024 threads, not {block_threads}");
            return Err(Error::InvalidInput(message));
        }
        let grid =
            Grid { blocks: blocks as usize, block_threads: block_threads as usize, shared_bytes };
        let arguments: Vec<&[u8]> = bytes.iter().map(Vec::as_slice).collect();
        // SAFETY: the caller's promise, and `finishers` keeps the arguments' memory.
        unsafe { kernel.module.launch_arguments(&kernel.stream, &kernel.name, grid, &arguments) }?;
        // One table's failure must not keep another from taking in what the kernel did.
        let mut errors: Vec<_> =
            finishers.into_iter().filter_map(|finish| finish().err()).collect();
        if errors.len() > 1 {
            Err(Error::Several(errors))
        } else {
            errors.pop().map_or(Ok(()), Err)
        }
    }

    fn push<A: Pod, F: FnOnce() -> Result<()> + 'a>(
        mut self,
        prepare: impl FnOnce(&Kernel) -> Result<(A, F)>,
    ) -> Self {
        match prepare(self.kernel) {
            Ok((argument, finisher)) => {
                self.bytes.push(bytemuck::bytes_of(&argument).into());
                self.finishers.push(Box::new(finisher));
            }
            Err(error) => _ = self.error.get_or_insert(error),
        }
        self
    }
}
