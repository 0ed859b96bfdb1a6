//! A comparison as SVG: a panel of bars for each workload.

use std::fmt::{self, Display, Formatter};

use super::case::Case;
use super::results::{Cell, Metric, Spread, short};
use super::server::Server;

const COLUMNS: usize = 2;
const MARGIN: usize = 16;
const PANEL_WIDTH: usize = 420;
const LABEL_WIDTH: usize = 116;
const BAR_WIDTH: f64 = 220.0;
const LINE: usize = 18;
/// Above the panels, and above each one's bars.
const HEADING: usize = 44;
const STYLE: &str =
    "text{font:12px system-ui,sans-serif;fill:#1f2328}.b{font-weight:600}.n{fill:#59636e}";

pub(super) struct Chart<'a>(pub(super) &'a [Cell]);

struct Panel<'a> {
    title: &'static str,
    unit: String,
    /// The shortest first.
    bars: Vec<(Server, &'a Spread)>,
}

impl Chart<'_> {
    fn panels(&self) -> Vec<Panel<'_>> {
        let mut panels = Vec::new();
        for cells in self.0.chunk_by(|a, b| a.case == b.case) {
            let mut add = |title, unit, metric| {
                let bars =
                    cells.iter().filter_map(|it| Some((it.server, it.figures.get(&metric)?)));
                let mut bars: Vec<_> = bars.collect();
                bars.sort_by(|a, b| a.1.median.total_cmp(&b.1.median));
                panels.extend((!bars.is_empty()).then_some(Panel { title, unit, bars }));
            };
            let (case, [title, operation]) = (cells[0].case, cells[0].case.title());
            if case == Case::Connect {
                add("Memory", "bytes per idle connection".into(), Metric::BytesEach);
            }
            match case {
                Case::Delivery => add(title, "ms at the 99th percentile".into(), Metric::P99Ms),
                Case::Idle => add(title, "% of a core".into(), Metric::ServerPercent),
                _ => add(title, format!("µs of CPU per {operation}"), Metric::CpuUs),
            }
        }
        // One bar compares nothing.
        let is_comparison = panels.iter().any(|panel| panel.bars.len() > 1);
        panels.retain(|panel| panel.bars.len() > 1 || !is_comparison);
        panels
    }
}

impl Display for Chart<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let panels = self.panels();
        let row_height =
            |row: &[Panel]| HEADING + LINE * row.iter().map(|it| it.bars.len()).max().unwrap_or(0);
        let height = HEADING + panels.chunks(COLUMNS).map(row_height).sum::<usize>();
        let width = MARGIN + COLUMNS * PANEL_WIDTH;
        writeln!(
            f,
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img">
<title>Moorline beside its peers</title>
<style>{STYLE}</style>
<rect width="100%" height="100%" fill="#fff"/>
<text x="{MARGIN}" y="24" class="n">Each server on one core. Shorter is better. Bars are medians, and lines the range of the rounds.</text>"##
        )?;
        let mut y = HEADING + 8;
        for row in panels.chunks(COLUMNS) {
            for (column, panel) in row.iter().enumerate() {
                let x = MARGIN + column * PANEL_WIDTH;
                writeln!(f, "<g transform=\"translate({x} {y})\">\n{panel}</g>")?;
            }
            y += row_height(row);
        }
        writeln!(f, "</svg>")
    }
}

impl Display for Panel<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            r#"<text class="b">{}</text><text y="15" class="n">{}</text>"#,
            self.title, self.unit
        )?;
        let longest =
            self.bars.iter().map(|(_, spread)| spread.max).fold(f64::MIN_POSITIVE, f64::max);
        for (line, &(server, spread)) in self.bars.iter().enumerate() {
            let [median, min, max] =
                [spread.median, spread.min, spread.max].map(|it| it.max(0.0) / longest * BAR_WIDTH);
            let (class, fill) = match server {
                Server::Moorline => ("b", "#0969da"),
                Server::Floor => ("n", "#d8dee4"),
                _ => ("", "#9aa5b1"),
            };
            writeln!(
                f,
                r##"<g transform="translate({LABEL_WIDTH} {})"><text x="-8" y="10" text-anchor="end" class="{class}">{server}</text><rect width="{median:.1}" height="12" fill="{fill}"/><path d="M{min:.1} 6H{max:.1}" stroke="#1f2328"/><text x="{:.1}" y="10" class="{class}">{}</text></g>"##,
                23 + line * LINE,
                max + 6.0,
                short(spread.median),
            )?;
        }
        Ok(())
    }
}
