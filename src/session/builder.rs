//! The builder that `with_gpu` returns, and what it leaves in a session's configuration.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::Arc;

use datafusion::catalog::{CatalogProviderList, TableFunction, TableProviderFactory};
use datafusion::common::config::TableOptions;
use datafusion::datasource::file_format::FileFormatFactory;
use datafusion::execution::context::{FunctionFactory, QueryPlanner};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::planner::ExprPlanner;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF, WindowUDF};
use datafusion::optimizer::{AnalyzerRule, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::prelude::SessionConfig;

use super::remembered::RememberedPlans;
use super::session_gpu::SessionGpu;
use crate::Gpu;
use crate::operators::GpuConfig;
use crate::planner::{CountingPlanner, EarlyRegions, GpuRule, speed_up_logical_rules};

/// The workers that run a coordinator's queries.
pub trait Cluster: Debug + Send + Sync {
    /// Has the session plan for these workers, in place of any others.
    fn coordinate(self: Box<Self>, builder: SessionStateBuilder) -> SessionStateBuilder;
}

/// A `SessionStateBuilder` that adds the GPU when it builds.
///
/// It is a type of its own because DataFusion's `with_config` discards settings registered before
/// it, and because the rule must come after all others. For a method that is not repeated here,
/// call it before `with_gpu`, or convert with `into`.
#[must_use]
#[derive(Debug)]
pub struct GpuSessionStateBuilder {
    pub(crate) builder: SessionStateBuilder,
    pub(crate) gpu: Option<Gpu>,
    pub(crate) cluster: Option<Box<dyn Cluster>>,
}

macro_rules! forward {
    ($($method:ident($($argument:ident: $ty:ty),*);)*) => {$(
        #[doc = concat!("As [`SessionStateBuilder::", stringify!($method), "`].")]
        pub fn $method(self, $($argument: $ty),*) -> Self {
            Self { builder: self.builder.$method($($argument),*), ..self }
        }
    )*};
}

impl GpuSessionStateBuilder {
    forward! {
        with_default_features();
        with_config(config: SessionConfig);
        with_runtime_env(runtime: Arc<RuntimeEnv>);
        with_session_id(id: String);
        with_catalog_list(catalogs: Arc<dyn CatalogProviderList>);
        with_query_planner(planner: Arc<dyn QueryPlanner + Send + Sync>);
        with_expr_planners(planners: Vec<Arc<dyn ExprPlanner>>);
        with_analyzer_rule(rule: Arc<dyn AnalyzerRule + Send + Sync>);
        with_analyzer_rules(rules: Vec<Arc<dyn AnalyzerRule + Send + Sync>>);
        with_optimizer_rule(rule: Arc<dyn OptimizerRule + Send + Sync>);
        with_optimizer_rules(rules: Vec<Arc<dyn OptimizerRule + Send + Sync>>);
        with_physical_optimizer_rule(rule: Arc<dyn PhysicalOptimizerRule + Send + Sync>);
        with_physical_optimizer_rules(rules: Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>>);
        with_scalar_functions(functions: Vec<Arc<ScalarUDF>>);
        with_aggregate_functions(functions: Vec<Arc<AggregateUDF>>);
        with_window_functions(functions: Vec<Arc<WindowUDF>>);
        with_table_functions(functions: HashMap<String, Arc<TableFunction>>);
        with_function_factory(factory: Option<Arc<dyn FunctionFactory>>);
        with_file_formats(formats: Vec<Arc<dyn FileFormatFactory>>);
        with_table_options(options: TableOptions);
        with_table_factory(key: String, factory: Arc<dyn TableProviderFactory>);
    }

    /// Builds the session's state.
    pub fn build(self) -> SessionState {
        SessionStateBuilder::from(self).build()
    }
}

impl From<GpuSessionStateBuilder> for SessionStateBuilder {
    fn from(own: GpuSessionStateBuilder) -> Self {
        let mut builder = without_gpu(own.builder);
        if let Some(cluster) = own.cluster {
            builder = cluster.coordinate(builder);
            builder.config().get_or_insert_default().set_extension(Arc::new(Coordinates));
        }
        if builder.config().as_ref().is_some_and(is_coordinator) {
            return builder;
        }
        if let Some(gpu) = &own.gpu {
            speed_up_logical_rules(&mut builder.optimizer().get_or_insert_default().rules);
            if builder.physical_optimizer_rules().iter().all(Vec::is_empty) {
                let rules = &mut builder.physical_optimizers().get_or_insert_default().rules;
                EarlyRegions::add_to(rules, gpu);
            }
            let planner = builder.query_planner();
            *planner = Some(Arc::new(CountingPlanner(planner.take())));
        }
        let config = builder.config().get_or_insert_default();
        config.set_extension(Arc::new(SessionGpu(own.gpu.clone())));
        config.set_extension(Arc::new(RememberedPlans::default()));
        builder.with_physical_optimizer_rule(Arc::new(GpuRule::new(own.gpu)))
    }
}

/// With the `gpu.*` settings, but no device or physical rule from an earlier call.
fn without_gpu(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    let config = builder.config().get_or_insert_default();
    config.set_extension(Arc::new(SessionGpu(None)));
    let settings = GpuConfig::of(config.options());
    config.options_mut().extensions.insert(settings);
    let is_other = |other: &Arc<dyn PhysicalOptimizerRule + Send + Sync>| {
        ![GpuRule::NAME, EarlyRegions::NAME].contains(&other.name())
    };
    if let Some(optimizer) = builder.physical_optimizers() {
        optimizer.rules.retain(is_other);
    }
    if let Some(appended) = builder.physical_optimizer_rules() {
        appended.retain(is_other);
    }
    builder
}

/// Marks a session whose queries run on workers.
struct Coordinates;

pub fn is_coordinator(config: &SessionConfig) -> bool {
    config.get_extension::<Coordinates>().is_some()
}
