//! Chooses one join's method. Costs are roughly picoseconds of a large card's time.

use super::estimate::Estimate;
use super::lower::build_side::Method;
use super::lower::keys::RuntimeFilter;
use super::plan::{Id, JoinNode};
use super::rows::Planner;
use crate::column::Encoding;
use crate::ir::{JoinKind, Keep};

/// For each row.
pub const SCAN: f64 = 3.0;
const ADD_TO_SET: f64 = 10.0;
const TEST_SET: f64 = 4.0;
const WRITE_DIRECT: f64 = 30.0;
const READ_DIRECT: f64 = 20.0;
const SEARCH: f64 = 50.0;
const INSERT_HASHED: f64 = 100.0;
const PROBE_HASHED: f64 = 60.0;
/// For each pair of rows with equal keys.
const PAIR: f64 = 15.0;
/// For a stage's launches, and for a hash table's.
const STAGE: f64 = 1e7;
const HASH_TABLE: f64 = 1.5e8;

/// A bitmap may have this many bits for each value, and an array this many places.
const BITS_PER_VALUE: f64 = 64.0;
const PLACES_PER_VALUE: f64 = 8.0;
const FREE_PLACES: f64 = 65_536.0;
/// A set that keeps more than this share of the probe rows is no filter.
const USEFUL_SHARE: f64 = 0.5;

#[derive(Clone)]
pub struct Choice {
    /// `None` if the one key's set, as a filter, is the whole join.
    pub method: Option<Method>,
    pub is_unique: bool,
    /// The keys that get a set.
    pub runtime_filters: Vec<usize>,
    /// Whether those sets filter the probe side.
    pub filters_probe: bool,
    /// With the scan of the build side, and without that of the probe side.
    pub cost: f64,
}

impl Default for Choice {
    fn default() -> Self {
        Self {
            method: Some(Method::Hashed),
            is_unique: false,
            runtime_filters: Vec::new(),
            filters_probe: false,
            cost: 0.0,
        }
    }
}

impl Planner {
    /// `is_needed` tells whether anything above the join reads a column.
    pub(super) fn choose(
        &self,
        node: &JoinNode,
        build: &Estimate,
        probe: &Estimate,
        is_needed: impl Fn(Id) -> bool,
    ) -> Choice {
        let (join, keys) = (&node.join, Vec::from_iter(node.keys()));
        let is_unique = !join.nulls_match && build.is_unique_in(node.keys().map(|key| key.0));
        let may_filter = !(join.kind.needs_every_probe_row()
            || join.kind == JoinKind::NotIn
            || join.nulls_match
            || join.lists_candidates);
        let fits = |key: usize, per_value: f64| {
            let (column, most) = (&self.columns[keys[key].0], RuntimeFilter::MOST_SPREAD as f64);
            let room = (per_value * column.distinct + FREE_PLACES).min(most).min(self.room as f64);
            !build.reads_host
                && column.expr.properties.range.is_some_and(|range| range.spread() as f64 <= room)
        };
        let share = |key: usize| self.set_share(keys[key], build);
        let useful = (0..keys.len())
            .filter(|&key| may_filter && fits(key, BITS_PER_VALUE) && share(key) < USEFUL_SHARE);
        let useful: Vec<_> = useful.collect();

        let mut methods = vec![Some(Method::Hashed)];
        // Only a hash table tells the host that it is empty, which spares the probe side its faults
        // and its uploads.
        if node.is_free() && !probe.can_fail && !probe.reads_host {
            let only_existence = keys.len() == 1 && join.filter.is_none();
            let has_payload = build.ids.iter().any(|&id| id != keys[0].0 && is_needed(id));
            let is_filter = join.kind == JoinKind::ProbeRows(Keep::Matched)
                || node.is_inner() && is_unique && !has_payload;
            methods
                .extend((only_existence && is_filter && fits(0, BITS_PER_VALUE)).then_some(None));
            for (key, &(id, _)) in keys.iter().enumerate() {
                let has_places =
                    build.is_unique_in([id].into_iter()) && fits(key, PLACES_PER_VALUE);
                let has_bits = only_existence
                    && matches!(join.kind, JoinKind::ProbeRows(_))
                    && fits(key, BITS_PER_VALUE);
                methods.extend((has_places || has_bits).then_some(Some(Method::Direct(key))));
                methods.extend(build.searchable.contains(&id).then_some(Some(Method::Sorted(key))));
            }
        }

        let choice = |method, mut runtime_filters: Vec<usize>| {
            let (required, is_filter) = match method {
                Some(Method::Direct(key)) => (Some(key), false),
                Some(_) => (None, false),
                None => (Some(0), true),
            };
            let filters_probe = is_filter || !runtime_filters.is_empty();
            runtime_filters.extend(required.filter(|key| !runtime_filters.contains(key)));
            let filtering = runtime_filters.iter().filter(|_| filters_probe);
            let probes = probe.rows * filtering.clone().map(|&key| share(key)).fold(1.0, f64::min);
            let sets = ADD_TO_SET * build.rows * runtime_filters.len() as f64
                + TEST_SET * probe.rows * filtering.count() as f64;
            let cost =
                sets + self.method_cost(node, method, build, probes, !runtime_filters.is_empty());
            let pairs = if is_filter { 0.0 } else { PAIR * self.pairs(node, build, probe) };
            Choice { method, is_unique, runtime_filters, filters_probe, cost: cost + pairs }
        };
        let choices = methods.into_iter().flat_map(|method| match method {
            // Its sets may also spare an aggregate on the probe side most of its groups.
            Some(Method::Hashed) => vec![choice(method, useful.clone())],
            _ => vec![choice(method, useful.clone()), choice(method, Vec::new())],
        });
        choices.min_by(|a, b| a.cost.total_cmp(&b.cost)).expect("any join can be hashed")
    }

    /// Of the probe side's values of a key that the build side has.
    pub(super) fn set_share(&self, keys: (Id, Id), build: &Estimate) -> f64 {
        build.rows.min(self.columns[keys.0].distinct) / self.domain(keys)
    }

    fn method_cost(
        &self,
        node: &JoinNode,
        method: Option<Method>,
        build: &Estimate,
        probes: f64,
        has_sets: bool,
    ) -> f64 {
        let scan = STAGE + SCAN * build.scanned;
        let rescans = node.join.kind.needs_build_rows();
        let key_column = |key: usize| &self.columns[node.keys().nth(key).expect("it is a key").0];
        match method {
            None => scan,
            Some(Method::Hashed) => {
                let rescan = if rescans { STAGE + SCAN * build.rows } else { 0.0 };
                scan + HASH_TABLE + INSERT_HASHED * build.rows + PROBE_HASHED * probes + rescan
            }
            Some(Method::Direct(key)) => {
                let places = key_column(key)
                    .expr
                    .properties
                    .range
                    .map_or(0.0, |range| range.spread() as f64);
                let rescan = if rescans { STAGE + SCAN * places } else { 0.0 };
                scan + WRITE_DIRECT * build.rows + READ_DIRECT * probes + rescan
            }
            Some(Method::Sorted(key)) => {
                let column = key_column(key);
                let table = column.resident.as_ref().expect("a searchable column is resident");
                let find =
                    if let Encoding::Sequence = table.encoding { READ_DIRECT } else { SEARCH };
                // Each row of a run is tested.
                let run = PAIR * (table.rows as f64 / column.distinct - 1.0).max(0.0);
                scan * f64::from(u8::from(has_sets) + u8::from(rescans)) + (find + run) * probes
            }
        }
    }
}
