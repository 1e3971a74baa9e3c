//! The copies that `gpuvet test --full` timed, as a list in JSON and as a matrix for people.

use std::fmt;

use anstyle::Style;
use itertools::Itertools;
use serde::Serialize;

use crate::checks::test::nominal_rate;
use crate::model::{GigabytesPerSecond, Gpu, GpuId, GpuIndex, GpuTest, Route};
use crate::reports::style::FAINT;
use crate::reports::table::{NONE, Table};

#[derive(Serialize)]
pub struct Bandwidth(Vec<Timed>);

#[derive(Serialize)]
struct Timed {
    from: Option<GpuId>,
    to: Option<GpuId>,
    gb_per_s: GigabytesPerSecond,
    nominal_gb_per_s: Option<GigabytesPerSecond>,
    #[serde(skip)]
    route: Route,
}

impl Bandwidth {
    pub fn of(test: Option<&GpuTest>, gpus: &[Gpu]) -> Self {
        let id = |end: Option<GpuIndex>| {
            let index = end?;
            let gpu = gpus.iter().find(|gpu| gpu.id.index == Some(index))?;
            Some(gpu.id.clone())
        };
        let to_tenths = |speed: GigabytesPerSecond| (speed * 10.0).round() / 10.0;
        let describe = |(route, speed): (Route, _)| Timed {
            from: id(route.from),
            to: id(route.to),
            gb_per_s: to_tenths(speed),
            nominal_gb_per_s: nominal_rate(route, gpus).map(to_tenths),
            route,
        };
        Self(
            test.into_iter()
                .flat_map(GpuTest::speeds)
                .map(describe)
                .collect(),
        )
    }

    fn cell(&self, route: Route) -> String {
        let Some(timed) = self.0.iter().find(|timed| timed.route == route) else {
            return NONE.into();
        };
        match timed.nominal_gb_per_s {
            Some(nominal) => format!("{:.0}/{nominal:.0}", timed.gb_per_s),
            None => format!("{:.0}", timed.gb_per_s),
        }
    }
}

impl fmt::Display for Bandwidth {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.0.is_empty() {
            return Ok(());
        }
        let ends = self.0.iter().flat_map(|it| [it.route.from, it.route.to]);
        let ends = ends.sorted().dedup().collect_vec();
        let name = |end: &Option<GpuIndex>| end.map_or("host".into(), |gpu| format!("GPU{gpu}"));
        let mut table = Table::new([String::new()].into_iter().chain(ends.iter().map(name)));
        for &from in &ends {
            let cells = ends.iter().map(|&to| self.cell(Route { from, to }));
            table.row(Style::new(), [name(&from)].into_iter().chain(cells));
        }
        let legend = "GB/s from each row to each column: measured/nominal.";
        writeln!(f, "\n{table}{FAINT}{legend}{FAINT:#}")
    }
}
