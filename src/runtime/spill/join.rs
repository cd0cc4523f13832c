//! A build side in parts. The probe side is cut the same way, and meets it a part at a time.
//!
//! A large part comes back in several blocks, and its probe rows pass each of them. If those are
//! many, both are cut again first, unless hashing cannot help because most of the part has one key.

use std::{iter, mem};

use super::FAN_OUT;
use super::partition::{SpillPartition, supply, uploads};
use super::partitioner::Rule;
use super::split::Split;
use super::{Loader, Visit, data_types};
use crate::Error;
use crate::codegen::args::ProbeNotes;
use crate::codegen::generate;
use crate::column::Type;
use crate::device::Buffer;
use crate::functions::intrinsics::{has_bit, set_bit};
use crate::ir::{Expr, INDEX_BYTES, Op, StageId, Step, bitmap_bytes};
use crate::runtime::filling::Filling;
use crate::runtime::host::Host;
use crate::runtime::runner::{Outcome, Run};
use crate::runtime::sink::SinkLimits;
use crate::runtime::supply::SourceState;

/// After the program's own scratch memory: bitmaps of the probe rows that have matched so far, and
/// that had before the present block.
pub const SPARE_SCRATCH: usize = 2;
/// A part that keeps more than this share of what it was cut from is not cut again.
const STUCK_SHARE: f64 = 0.875;
/// Cutting a row again takes about as long as this many uploads of it.
const CUT_COST: usize = 2;

pub struct BuildParts<E> {
    trees: Vec<Tree<E>>,
    common: Common,
    pub has_key: bool,
}

struct Common {
    loader: Loader,
    notes: Buffer,
    row_bytes: usize,
    batch_bytes: usize,
}

enum Tree<E> {
    Cut(Vec<Tree<E>>),
    Leaf(Leaf<E>),
}

struct Leaf<E> {
    part: SpillPartition<E>,
    /// At least one.
    blocks: Vec<Block>,
    is_stuck: bool,
}

/// Some consecutive batches.
#[derive(Default)]
struct Block {
    batches: usize,
    rows: usize,
    /// Of its rows that have matched.
    marks: Vec<u8>,
}

impl Common {
    fn leaves<E>(&self, parts: Vec<SpillPartition<E>>) -> Vec<Tree<E>> {
        let total: usize = parts.iter().map(|part| part.bytes(self.row_bytes)).sum();
        let leaf = |part: SpillPartition<E>| {
            let is_stuck = part.bytes(self.row_bytes) as f64 > STUCK_SHARE * total as f64;
            Tree::Leaf(Leaf { blocks: self.blocks(&part), part, is_stuck })
        };
        parts.into_iter().map(leaf).collect()
    }

    fn blocks<E>(&self, part: &SpillPartition<E>) -> Vec<Block> {
        let (mut blocks, mut last, mut bytes) = (Vec::new(), Block::default(), 0);
        for size in &part.sizes {
            if bytes > 0 && bytes + size.bytes(self.row_bytes) > self.batch_bytes {
                blocks.push(mem::take(&mut last));
                bytes = 0;
            }
            bytes += size.bytes(self.row_bytes);
            (last.batches, last.rows) = (last.batches + 1, last.rows + size.rows);
        }
        blocks.push(last);
        blocks
    }
}

impl<E> Leaf<E> {
    /// Whether cutting both sides again moves fewer rows than sending these past every block, or
    /// their two bitmaps would take over a quarter of a block.
    fn is_worth_cutting_for(&self, probe: &SpillPartition<E>, batch_bytes: usize) -> bool {
        let repeated = (self.blocks.len() - 1) * probe.rows();
        let most =
            (CUT_COST * (self.part.rows() + probe.rows())).min(self.blocks.len() * batch_bytes);
        repeated > most && !self.is_stuck && !self.has_marks()
    }

    /// Cutting would lose them.
    fn has_marks(&self) -> bool {
        self.blocks.iter().flat_map(|block| &block.marks).any(|&byte| byte != 0)
    }
}

impl<E> Tree<E> {
    fn leaves(&mut self) -> Vec<&mut Leaf<E>> {
        match self {
            Self::Cut(trees) => trees.iter_mut().flat_map(Self::leaves).collect(),
            Self::Leaf(leaf) => vec![leaf],
        }
    }
}

impl<'a, H: Host> Run<'a, H> {
    pub(super) fn keep_build_parts(
        &mut self,
        Filling { sink, partitioner }: Filling<H::Error>,
        loader: Loader,
    ) -> Result<BuildParts<H::Error>, H::Error> {
        let common = Common {
            loader,
            notes: Buffer::zeroed::<ProbeNotes>(&self.stream)?,
            row_bytes: sink.rows.row_bytes() + INDEX_BYTES,
            batch_bytes: self.stream.batch_bytes().max(1),
        };
        let parts = partitioner.expect("it has spilled").finish(self.host)?;
        let has_key = parts.iter().any(|part| part.has_key);
        Ok(BuildParts { trees: common.leaves(parts), common, has_key })
    }

    pub(super) fn scan_build_parts(
        &mut self,
        id: StageId,
        build: &mut BuildParts<H::Error>,
        visit: Visit<'_, 'a, H>,
    ) -> Result<(), H::Error> {
        let leaves = build.trees.iter_mut().flat_map(Tree::leaves);
        let mut leaves = leaves.filter(|leaf| leaf.part.rows() > 0);
        leaves.try_for_each(|leaf| self.each_block(id, &build.common, leaf, false, visit))
    }

    pub fn probe_parts(
        &mut self,
        split: &Split,
        filling: &mut Filling<H::Error>,
    ) -> Result<(), H::Error> {
        let partitioner = self.partitioner(FAN_OUT, Rule::Hash { level: 0 });
        let probes = self.spill(split.before.clone(), None, partitioner)?.finish(self.host)?;
        let Some(Outcome::Build(mut build)) = self.outcomes[split.build].take() else {
            unreachable!("only a build side is probed")
        };
        self.probe_trees(split, &build.common, &mut build.trees, probes, filling)?;
        self.outcomes[split.build] = Some(Outcome::Build(build));
        Ok(())
    }

    fn probe_trees(
        &mut self,
        split: &Split,
        common: &Common,
        trees: &mut [Tree<H::Error>],
        probes: Vec<SpillPartition<H::Error>>,
        filling: &mut Filling<H::Error>,
    ) -> Result<(), H::Error> {
        for (tree, probe) in trees.iter_mut().zip(probes) {
            if probe.rows() == 0 || filling.sink.is_closed() {
                continue;
            }
            if matches!(tree, Tree::Leaf(leaf) if leaf.is_worth_cutting_for(&probe, common.batch_bytes))
                && let Tree::Leaf(Leaf { part, blocks, .. }) =
                    mem::replace(tree, Tree::Cut(Vec::new()))
            {
                let (count, level) = ((blocks.len() + 1).min(FAN_OUT), part.level);
                *tree = Tree::Cut(common.leaves(self.split(part, count, Rule::Hash { level })?));
            }
            match tree {
                Tree::Leaf(leaf) => self.probe_leaf(split, common, leaf, probe, filling)?,
                Tree::Cut(trees) => {
                    let rule = Rule::Hash { level: probe.level };
                    let probes = self.split(probe, trees.len(), rule)?;
                    self.probe_trees(split, common, trees, probes, filling)?;
                }
            }
        }
        Ok(())
    }

    fn probe_leaf(
        &mut self,
        split: &Split,
        common: &Common,
        leaf: &mut Leaf<H::Error>,
        probe: SpillPartition<H::Error>,
        filling: &mut Filling<H::Error>,
    ) -> Result<(), H::Error> {
        let (gpu, mut blocks_left) = (self.stream.gpu().clone(), leaf.blocks.len());
        let carried = &split.before.columns;
        let types = data_types(&carried[..carried.len() - 1]);
        let marks_probes =
            blocks_left > 1 && !matches!(split.probe_step(), Step::Probe { outer: false, .. });
        let bitmaps = self.scratch.len() - SPARE_SCRATCH;
        if marks_probes {
            let too_many = |_| {
                Error::InvalidInput(format!(
                    "over {} rows probe one key of a spilled join",
                    u32::MAX
                ))
            };
            let bytes = bitmap_bytes(u32::try_from(probe.rows()).map_err(too_many)? as usize);
            for bitmap in &mut self.scratch[bitmaps..] {
                *bitmap = Some(Buffer::filled(&self.stream, bytes, 0)?);
            }
        }
        self.each_block(split.build, common, leaf, true, &mut |run| {
            blocks_left -= 1;
            let added = marks_probes.then(|| across_blocks(split, bitmaps, blocks_left == 0));
            let pipeline = split.after(added.unwrap_or_default());
            let kernel = generate(filling.sink.stage, &pipeline, &gpu);
            let supply = supply(&gpu, &types, probe.batches()?).beside_a_block();
            run.feed(&pipeline, &kernel, supply, filling)?;
            if let [Some(so_far), Some(before)] = &run.scratch[bitmaps..] {
                // SAFETY: both have the same length, and are this stream's.
                unsafe { so_far.copy_to(before.address(), before.len()) }?;
            }
            Ok(())
        })?;
        self.scratch[bitmaps..].fill_with(|| None);
        Ok(())
    }

    fn each_block(
        &mut self,
        id: StageId,
        Common { loader, notes, .. }: &Common,
        leaf: &mut Leaf<H::Error>,
        is_probed: bool,
        visit: Visit<'_, 'a, H>,
    ) -> Result<(), H::Error> {
        let Loader { stage, kernel, types } = loader;
        let blocks = leaf.blocks.iter().map(|block| block.batches).collect();
        let mut chunks = uploads(self.stream.gpu().clone(), types, leaf.part.batches()?, blocks);
        for block in &mut leaf.blocks {
            // Each row takes the same place every time, so the marks stay true.
            let filling = self.fill(stage, kernel, SinkLimits::UNLIMITED, |run, filling| {
                filling.sink.rows.reserve(block.rows)?;
                let mut rows_left = block.rows;
                let own = iter::from_fn(|| {
                    let chunk = (rows_left > 0).then(|| chunks.next())??.map(|upload| upload.1);
                    Some(chunk.inspect(|chunk| rows_left -= chunk.rows()))
                });
                run.feed(&stage.pipelines[0], kernel, SourceState::chunks(own), filling)
            })?;
            let mut relation = filling.sink.finish(is_probed)?;
            relation.join.notes = notes.address();
            relation.marks.iter_mut().try_for_each(|marks| marks.write(&block.marks))?;
            let relation = self.with_block(id, relation, &mut *visit)?;
            if let (true, Some(marks)) = (is_probed, relation.marks) {
                block.marks = marks.read(marks.len())?;
            }
        }
        Ok(())
    }
}

/// The steps after a probe that let a row through as unmatched only if no block has a match, and
/// that keep only its first match if the probe wants no more.
fn across_blocks(split: &Split, bitmaps: usize, is_last: bool) -> Vec<Step> {
    let [so_far, before] = [0, 1].map(|at| Expr::leaf(Type::U64, Op::Scratch(bitmaps + at)));
    let row = Expr::leaf(Type::U64, Op::RowNumber).converted(Type::U32);
    let (has_match, is_new) = (split.has_match(), has_bit(&before, row.clone()).inverted());
    let or_match = |other| Expr::new(Type::Bool, Op::Or, [has_match.clone(), other]);
    let passes = match split.probe_step() {
        Step::Probe { .. } => or_match(Expr::boolean(is_last).and(is_new)),
        _ => or_match(Expr::boolean(is_last)).and(is_new),
    };
    vec![Step::Effect(set_bit(&so_far, row.only_if(has_match))), Step::Filter(passes)]
}
