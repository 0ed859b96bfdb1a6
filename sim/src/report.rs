//! One run as one self-contained page: three plots over simulated time, with the faults marked.

use std::collections::BTreeMap;

use indicatif::HumanCount;

use crate::Outcome;
use crate::plan::Fault;
use crate::tally::{Sample, Situation};

const WIDTH: f64 = 960.0;
const LEFT: f64 = 84.0;
const RIGHT: f64 = 940.0;
/// The height of a plot, and of the space above it for its title.
const PLOT: f64 = 110.0;
const GAP: f64 = 44.0;
/// The height of one kind of fault's row.
const LANE: f64 = 16.0;

/// A title, a colour, and a second's value.
type Series = (&'static str, &'static str, fn(&Sample) -> u64);

const SERIES: [Series; 3] = [
    ("Connections, as clients see them", "#1f6feb", |sample| sample.connections),
    ("Deliveries a second", "#1a7f37", |sample| sample.deliveries),
    ("Duplicates suppressed a second", "#8250df", |sample| sample.duplicates),
];

/// The page for a run, which `command` replays.
pub fn page(command: &str, outcome: &Outcome) -> String {
    let tally = &outcome.tally;
    let verdict =
        outcome.violation.as_ref().map_or("No promise was broken.".into(), ToString::to_string);
    let row = |text: &str, count| {
        format!("<tr><td>{}</td><th>{}</th></tr>\n", escape(text), HumanCount(count))
    };
    let totals = [
        ("connections at the peak", tally.connections),
        ("messages published", tally.messages),
        ("deliveries to handlers", tally.deliveries),
        ("faults", tally.faults),
    ];
    let situations = Situation::ALL.iter().map(|&(situation, text)| (text, tally.count(situation)));
    let rows: String = totals
        .into_iter()
        .chain(situations.filter(|&(_, n)| n > 0))
        .map(|(text, n)| row(text, n))
        .collect();
    format!(
        "<!doctype html>
<html lang=\"en\">
<meta charset=\"utf-8\">
<meta name=\"viewport\" content=\"width=device-width\">
<title>Moorline simulation</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; max-width: 960px; margin: 2em auto; padding: 0 1em; color: #1f2328 }}
svg {{ width: 100%; height: auto }}
td, th {{ border-top: 1px solid #d0d7de; padding: 2px 1em 2px 0 }}
th {{ text-align: right }}
table {{ border-collapse: collapse }}
</style>
<h1>Moorline simulation</h1>
<p><strong>{verdict}</strong></p>
<p><code>{command}</code></p>
{plots}
<table>
{rows}</table>
</html>
",
        verdict = escape(&verdict),
        command = escape(command),
        plots = plots(outcome),
    )
}

/// The plots alone, as an SVG image.
fn plots(outcome: &Outcome) -> String {
    let timeline = &outcome.tally.timeline;
    let x =
        |seconds: f64| LEFT + (RIGHT - LEFT) * (seconds / timeline.len().max(1) as f64).min(1.0);
    let bottom = SERIES.len() as f64 * (PLOT + GAP);
    let (marks, lanes) = faults(&outcome.tally.fault_times, bottom, x);
    let mut body = marks;
    for (index, series) in SERIES.iter().enumerate() {
        body += &plot(series, timeline, (index + 1) as f64 * (PLOT + GAP), x);
    }
    for second in (0..=timeline.len()).step_by(round_up(timeline.len() as u64 / 12) as usize) {
        let (x, y) = (x(second as f64), bottom + 16.0);
        body += &format!("<text x=\"{x:.0}\" y=\"{y}\" text-anchor=\"middle\">{second} s</text>\n");
    }
    let height = bottom + 44.0 + lanes as f64 * LANE;
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {WIDTH} {height}\" role=\"img\" \
         font-family=\"sans-serif\" font-size=\"11\" fill=\"#57606a\">\n\
         <title>Connections, deliveries and suppressed duplicates over simulated time</title>\n\
         <rect width=\"{WIDTH}\" height=\"{height}\" fill=\"#fff\"/>\n{body}</svg>"
    )
}

/// One series, standing on the line at `base`.
fn plot(
    &(title, colour, value): &Series,
    timeline: &[Sample],
    base: f64,
    x: impl Fn(f64) -> f64,
) -> String {
    let top = round_up(timeline.iter().map(value).max().unwrap_or(0));
    let y = |value: u64| base - PLOT * value as f64 / top as f64;
    let step = |(second, sample)| format!("V{:.1}H{:.1}", y(value(sample)), x(second as f64 + 1.0));
    let outline: String = timeline.iter().enumerate().map(step).collect();
    let grid = [0, top].map(|value| {
        let (y, label, end) = (y(value), HumanCount(value), LEFT - 6.0);
        format!(
            "<path d=\"M{LEFT} {y}H{RIGHT}\" stroke=\"#d0d7de\"/>\
             <text x=\"{end}\" y=\"{}\" text-anchor=\"end\">{label}</text>\n",
            y + 4.0
        )
    });
    format!(
        "{}<text x=\"{LEFT}\" y=\"{}\" font-size=\"13\" font-weight=\"bold\" fill=\"{colour}\">{title}</text>\n\
         <path d=\"M{LEFT} {base}{outline}V{base}\" fill=\"{colour}\" fill-opacity=\".2\" stroke=\"{colour}\"/>\n",
        grid.concat(),
        base - PLOT - 10.0,
    )
}

/// A line through the plots at each fault, and below them a row for each kind. Gives the rows too.
fn faults(faults: &[(u64, Fault)], bottom: f64, x: impl Fn(f64) -> f64) -> (String, usize) {
    let (mut lanes, mut marks) = (BTreeMap::new(), String::new());
    for &(at, fault) in faults {
        let text = format!("{fault:?}");
        let kind = text.split('(').next().unwrap_or_default().to_owned();
        let count = lanes.len();
        let y = *lanes.entry(kind).or_insert(bottom + 30.0 + count as f64 * LANE);
        let (from, to) = (x(at as f64 / 1000.0), x((at + fault.duration()) as f64 / 1000.0));
        let lines = format!("m0 {GAP}v{PLOT}").repeat(SERIES.len());
        marks += &format!(
            "<path d=\"M{from:.1} 0{lines}\" stroke=\"#cf222e\" stroke-opacity=\".3\" stroke-dasharray=\"3 3\"/>\
             <rect x=\"{from:.1}\" y=\"{y}\" width=\"{:.1}\" height=\"10\" fill=\"#cf222e\"><title>{}</title></rect>\n",
            (to - from).max(3.0),
            escape(&text),
        );
    }
    for (kind, y) in &lanes {
        marks += &format!(
            "<text x=\"{}\" y=\"{}\" text-anchor=\"end\">{kind}</text>\n",
            LEFT - 4.0,
            y + 9.0
        );
    }
    (marks, lanes.len())
}

/// The least of 1, 2, 5, 10, 20… that is not below `value`.
fn round_up(value: u64) -> u64 {
    let power = 10u64.pow(value.max(1).ilog10());
    [1, 2, 5, 10]
        .map(|digit| digit * power)
        .into_iter()
        .find(|&round| round >= value)
        .unwrap_or(value)
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
