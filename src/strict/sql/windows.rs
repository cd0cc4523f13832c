//! Inlines named windows. DataFusion ignores the `w` of `OVER (w ORDER BY x)`, and all of
//! `OVER w` outside the select list.

use datafusion::common::{DataFusionError, Result, plan_datafusion_err};
use datafusion::execution::SessionState;
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, NamedWindowDefinition, NamedWindowExpr, Query, Select, SetExpr, VisitorMut,
    WindowSpec, WindowType,
};

use super::visit::Flow;

pub struct NamedWindows {
    normalizer: IdentNormalizer,
    /// The windows of each query that is being visited, inlined.
    scopes: Vec<Vec<(String, WindowSpec)>>,
}

impl NamedWindows {
    pub fn new(state: &SessionState) -> Self {
        let folds_case = state.config_options().sql_parser.enable_ident_normalization;
        Self { normalizer: IdentNormalizer::new(folds_case), scopes: Vec::new() }
    }

    /// A definition may build on those before it.
    fn enter(&mut self, definitions: &[NamedWindowDefinition]) -> Result<()> {
        self.scopes.push(Vec::new());
        for NamedWindowDefinition(name, window) in definitions {
            let window = match window {
                NamedWindowExpr::NamedWindow(base) => self.find(base)?,
                NamedWindowExpr::WindowSpec(window) => self.inline(window)?,
            };
            let name = self.normalizer.normalize(name.clone());
            self.scopes.last_mut().expect("it was just entered").push((name, window));
        }
        Ok(())
    }

    fn leave(&mut self) -> Flow {
        self.scopes.pop();
        Flow::Continue(())
    }

    fn find(&self, name: &Ident) -> Result<WindowSpec> {
        let wanted = self.normalizer.normalize(name.clone());
        let found = self.scopes.last().into_iter().flatten().find(|(name, _)| *name == wanted);
        let found =
            found.ok_or_else(|| plan_datafusion_err!("the window {name} is not defined"))?;
        Ok(found.1.clone())
    }

    fn inline(&self, window: &WindowSpec) -> Result<WindowSpec> {
        let Some(name) = &window.window_name else { return Ok(window.clone()) };
        let mut base = self.find(name)?;
        let overrides = !window.partition_by.is_empty()
            || !window.order_by.is_empty() && !base.order_by.is_empty()
            || window.window_frame.is_some() && base.window_frame.is_some();
        if overrides {
            return Err(plan_datafusion_err!(
                "a window built on {name} can only add an ORDER BY or a frame that {name} lacks"
            ));
        }
        base.order_by.extend(window.order_by.iter().cloned());
        Ok(WindowSpec { window_frame: window.window_frame.clone().or(base.window_frame), ..base })
    }
}

fn flow(outcome: Result<()>) -> Flow {
    outcome.map_or_else(Flow::Break, Flow::Continue)
}

impl VisitorMut for NamedWindows {
    type Break = DataFusionError;

    /// Its `ORDER BY` sees the windows of its `SELECT`.
    fn pre_visit_query(&mut self, query: &mut Query) -> Flow {
        flow(match &*query.body {
            SetExpr::Select(select) => self.enter(&select.named_window),
            _ => self.enter(&[]),
        })
    }

    fn post_visit_query(&mut self, _: &mut Query) -> Flow {
        self.leave()
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> Flow {
        flow(self.enter(&select.named_window))
    }

    fn post_visit_select(&mut self, _: &mut Select) -> Flow {
        self.leave()
    }

    /// After its parts, so that a window that names itself is not inlined for ever.
    fn post_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        let Expr::Function(call) = expr else { return Flow::Continue(()) };
        let window = match &call.over {
            Some(WindowType::NamedWindow(name)) => self.find(name),
            Some(WindowType::WindowSpec(window)) => self.inline(window),
            None => return Flow::Continue(()),
        };
        flow(window.map(|window| call.over = Some(WindowType::WindowSpec(window))))
    }
}
