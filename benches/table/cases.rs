//! The timed cases, on the keys of workload.cuh. Every answer is checked on the device.

use anyhow::{Result, ensure};
use datafusion_cuda::cudarc::driver::{CudaSlice, DeviceRepr, ValidAsZeroBits};
use datafusion_cuda::{Gpu, Growth, HashTable, Kernel, Key, Reduction, Replace, Sum, Value};

use crate::report::{Measured, Report};
use crate::{Card, Flags};

const GROUPS: [usize; 5] = [4, 1 << 10, 1 << 16, 1 << 20, 1 << 25];
const GRID: (u32, u32) = (1024, 256);

const KERNELS: &str = r#"
using dfcuda::u64;
extern "C" __global__ void generate(Word* keys, Word* values, u64 rows, u64 first, u64 groups) {
  workload::generate(keys, values, rows, first, groups);
}
extern "C" __global__ void shuffle(Word* keys, u64 rows) { workload::shuffle(keys, rows); }
extern "C" __global__ void check(const Word* keys, const Word* values, const dfcuda::u8* found,
                                 u64 rows, u64 copies, u64* wrong) {
  workload::check(keys, values, [&](u64 row) { return found[row]; }, rows, copies, wrong);
}"#;

/// Both the key and the value.
pub trait Word: Key + Value + DeviceRepr + ValidAsZeroBits {}
impl<T: Key + Value + DeviceRepr + ValidAsZeroBits> Word for T {}

pub fn run<W: Word>(card: &Card, flags: &Flags, report: &mut Report) -> Result<()> {
    let slots = 1 << flags.log2_slots;
    let mut cases = Cases::<W> {
        card,
        flags,
        report,
        slots,
        keys: card.stream.alloc_zeros(slots)?,
        values: card.stream.alloc_zeros(slots)?,
        found: card.stream.alloc_zeros(slots)?,
    };
    for load in [0.5, 0.9] {
        cases.build_and_look_up(load)?;
    }
    for groups in GROUPS.into_iter().filter(|&groups| groups <= slots / 2) {
        cases.sum("sum", groups, slots / 2)?;
        cases.sum("fitted-sum", groups, groups)?;
    }
    Ok(())
}

struct Cases<'a, W> {
    card: &'a Card,
    flags: &'a Flags,
    report: &'a mut Report,
    slots: usize,
    keys: CudaSlice<W>,
    values: CudaSlice<W>,
    found: CudaSlice<u8>,
}

impl<W: Word> Cases<'_, W> {
    fn name(work: &str, setting: impl ToString) -> String {
        format!("{}B/{work}/{}", 2 * size_of::<W>(), setting.to_string())
    }

    fn wants(&self, case: &str) -> bool {
        case.contains(&self.flags.case)
    }

    fn build_and_look_up(&mut self, load: f64) -> Result<()> {
        let rows = (self.slots as f64 * load) as usize;
        let [build, replace, hit, miss] =
            ["build", "build-replace", "hit", "miss"].map(|work| Self::name(work, load));
        if self.wants(&replace) {
            self.generate(rows, 0, 0)?;
            self.time_insert::<Replace>(&replace, rows, rows, rows, load)?;
        }
        if !(self.wants(&build) || self.wants(&hit) || self.wants(&miss)) {
            return Ok(());
        }
        self.generate(rows, 0, 0)?;
        let table = self.time_insert::<Sum>(&build, rows, rows, rows, load)?;
        let shuffle = self.kernel("shuffle")?;
        // SAFETY: here and below, these are the kernel's arguments, and the buffers have `slots` rows.
        unsafe { shuffle.arguments().output(&mut self.keys).value(rows).launch(GRID.0, GRID.1) }?;
        self.time_lookup(&hit, &table, rows, 1)?;
        self.generate(rows, rows, 0)?;
        self.time_lookup(&miss, &table, rows, 0)
    }

    fn sum(&mut self, work: &str, groups: usize, capacity: usize) -> Result<()> {
        let case = Self::name(work, groups);
        if self.wants(&case) {
            self.generate(self.slots, 0, groups)?;
            self.time_insert::<Sum>(&case, self.slots, groups, capacity, 0.5)?;
        }
        Ok(())
    }

    fn time_insert<R: Reduction>(
        &mut self,
        case: &str,
        rows: usize,
        distinct: usize,
        capacity: usize,
        load: f64,
    ) -> Result<HashTable<W, W, R>> {
        // Opened anew, so that its peak memory is this case's.
        let gpu = Gpu::from_context(self.card.stream.context().clone())?;
        let mut builder = HashTable::builder();
        if let Some(bytes) = self.flags.bucket_bytes {
            builder = builder.with_bucket_bytes(bytes);
        }
        let mut table = builder
            .with_capacity(capacity)
            .with_load(load)
            .with_growth(Growth::Fixed)
            .with_stream(self.card.stream.clone())
            .build(&gpu)?;
        let (keys, values) = (self.keys.slice(..rows), self.values.slice(..rows));
        let seconds = self
            .card
            .median_seconds(&mut table, HashTable::clear, |table| table.insert(&keys, &values))?;
        ensure!(table.len() == distinct, "{case}: {} keys, not {distinct}", table.len());
        let peak_bytes = Some(gpu.peak_memory());
        table.get_into(&keys, &mut self.values, &mut self.found)?;
        self.check(case, rows, rows / distinct)?;
        self.report.add(case, Measured { rows, seconds, peak_bytes, keys: distinct })?;
        Ok(table)
    }

    fn time_lookup(
        &mut self,
        case: &str,
        table: &HashTable<W, W, Sum>,
        rows: usize,
        copies: usize,
    ) -> Result<()> {
        let keys = self.keys.slice(..rows);
        let seconds =
            self.card.time(|| table.get_into(&keys, &mut self.values, &mut self.found))?;
        self.check(case, rows, copies)?;
        self.report.add(case, Measured { rows, seconds, peak_bytes: None, keys: table.len() })
    }

    fn kernel(&self, name: &str) -> Result<Kernel> {
        let word = format!("using Word = dfcuda::Unsigned<{}>;", size_of::<W>());
        let source = [include_str!("workload.cuh"), &word, KERNELS].concat();
        Ok(Kernel::compile(&self.card.gpu, &source, name)?)
    }

    fn generate(&mut self, rows: usize, first: usize, groups: usize) -> Result<()> {
        let kernel = self.kernel("generate")?;
        let outputs = kernel.arguments().output(&mut self.keys).output(&mut self.values);
        Ok(unsafe { outputs.value(rows).value(first).value(groups).launch(GRID.0, GRID.1) }?)
    }

    fn check(&self, case: &str, rows: usize, copies: usize) -> Result<()> {
        let (kernel, mut wrong) = (self.kernel("check")?, [0u64]);
        let inputs = kernel.arguments().input(&self.keys).input(&self.values).input(&self.found);
        unsafe { inputs.value(rows).value(copies).output(&mut wrong).launch(GRID.0, GRID.1) }?;
        ensure!(wrong == [0], "{case}: {} wrong answers", wrong[0]);
        Ok(())
    }
}
