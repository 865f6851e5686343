//! Learning curves with their bands, as SVG.

use std::ops::Range;
use std::path::Path;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::curves::{self, Curve, Curves, XAxis};
use super::{Comparison, Estimate, Group, metric};
use crate::error::{Error, Result};
use crate::folder;
use crate::study::outcome::counted;

/// Okabe and Ito's, which stay apart for colour-blind readers. No more groups than these are drawn.
const COLORS: [RGBColor; 8] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
    RGBColor(200, 190, 40),
];
const WIDTH: u32 = 900;
const CHART_HEIGHT: u32 = 480;
const LEFT: i32 = 90;
const LINE_HEIGHT: i32 = 22;
const LONGEST_LINE: usize = 100;
const FONT: &str = "sans-serif";

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

/// A line of text under the chart, with the colour of the group that it begins to name.
type LegendLine = (Option<RGBColor>, String);

impl Comparison {
    /// Draws each group's learning curve, with its 95% band, into an SVG file. Of more than eight
    /// groups, it draws the first and the best of the rest. Its legend names the runs that it
    /// leaves out for want of a whole log.
    pub fn plot(&self, path: impl AsRef<Path>) -> Result<()> {
        self.draw(path.as_ref(), XAxis::Steps).map(drop)
    }

    /// Like [`Self::plot`], against seconds of training in place of env steps.
    pub fn plot_over_seconds(&self, path: impl AsRef<Path>) -> Result<()> {
        self.draw(path.as_ref(), XAxis::Seconds).map(drop)
    }

    /// Gives the legend's note on the runs that were left out, if any were.
    pub(in crate::study) fn draw(&self, path: &Path, x_axis: XAxis) -> Result<Option<String>> {
        if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg")) {
            return Err(Error::Input(format!(
                "a plot is SVG, so {} must end in .svg",
                path.display()
            )));
        }
        let runs = self.groups.iter().flat_map(|group| &group.runs);
        folder::check_output(path, runs.map(|run| &*run.folder))?;
        let chosen = self.chosen();
        let groups: Vec<_> = chosen.iter().map(|&index| &self.groups[index]).collect();
        let curves = curves::load(&groups, &self.metric, x_axis);
        let ranges = ranges(&curves)?;
        let legend = self.legend(&chosen, &curves);
        let mut svg = String::new();
        let height = CHART_HEIGHT + (legend.len() as u32 + 1) * LINE_HEIGHT as u32;
        let page = SVGBackend::with_string(&mut svg, (WIDTH, height)).into_drawing_area();
        let (chart, below) = page.split_vertically(CHART_HEIGHT);
        let drawn = page
            .fill(&WHITE)
            .and_then(|()| draw_chart(&chart, &self.env, &curves, ranges))
            .and_then(|()| draw_legend(&below, &legend))
            .and_then(|()| page.present());
        drawn.map_err(|error| Error::Failed(format!("cannot draw {}: {error}", path.display())))?;
        drop((page, chart, below));
        // It is written through, since it may be a link.
        std::fs::write(path, svg).map_err(Error::writing(path))?;
        Ok(note_of_left_out(&curves))
    }

    /// The places of the groups to draw.
    fn chosen(&self) -> Vec<usize> {
        let score = |index: usize| self.groups[index].iqm.as_ref().map(|iqm| iqm.value);
        let mut chosen: Vec<_> =
            (0..self.groups.len()).filter(|&index| self.groups[index].finished > 0).collect();
        let rank = |index| match index {
            0 => f64::INFINITY,
            _ => score(index).unwrap_or(f64::NEG_INFINITY),
        };
        chosen.sort_by(|&a, &b| rank(b).total_cmp(&rank(a)));
        chosen.truncate(COLORS.len());
        chosen.sort();
        chosen
    }

    fn legend(&self, chosen: &[usize], curves: &Curves) -> Vec<LegendLine> {
        let mut lines = Vec::new();
        for ((&index, Curve { seeds, .. }), color) in chosen.iter().zip(&curves.groups).zip(COLORS)
        {
            let Group { label, runs, .. } = &self.groups[index];
            let text = format!("#{} {label} ({seeds} of {} seeds)", index + 1, runs.len());
            lines.extend(
                wrap(&text)
                    .into_iter()
                    .enumerate()
                    .map(|(row, line)| ((row == 0).then_some(color), line)),
            );
        }
        lines.push((None, String::new()));
        let mut notes = vec![
            "Lines are interquartile means over seeds, and bands are 95% bootstrap intervals."
                .to_owned(),
        ];
        if chosen.len() < self.groups.iter().filter(|group| group.finished > 0).count() {
            let (drawn, all) = (chosen.len(), self.groups.len());
            notes.push(format!(
                "{drawn} of {all} groups are drawn: the first, and the best of the rest."
            ));
        }
        notes.extend(note_of_left_out(curves));
        lines.extend(
            notes.iter().chain(&self.notes).flat_map(|note| wrap(note)).map(|line| (None, line)),
        );
        lines
    }
}

fn note_of_left_out(curves: &Curves) -> Option<String> {
    let runs = counted(curves.left_out.len(), "finished run");
    let causes = metric::first_few(curves.left_out.clone());
    (!causes.is_empty()).then(|| format!("The curves leave out {runs}: {causes}."))
}

/// The steps or seconds, and the values, that the axes span.
fn ranges(curves: &Curves) -> Result<[Range<f64>; 2]> {
    let points = || curves.groups.iter().flat_map(|curve| &curve.points);
    let last = points().map(|point| point.0).reduce(f64::max);
    let last = last.ok_or_else(|| {
        Error::Input(match metric::first_few(curves.left_out.clone()).as_str() {
            "" => "there is nothing to plot: no run has finished".into(),
            causes => format!("there is nothing to plot: {causes}"),
        })
    })?;
    let values = || points().flat_map(|(_, iqm)| band(iqm));
    let (low, high) =
        (values().fold(f64::INFINITY, f64::min), values().fold(f64::NEG_INFINITY, f64::max));
    // Level curves still need some height.
    let margin = ((high - low) / 20.0).max(high.abs() / 1000.0);
    let margin = if margin > 1e-12 { margin } else { 1.0 };
    if !(high - low + 2.0 * margin).is_finite() {
        return Err(Error::Input("the values are too large to plot".into()));
    }
    Ok([0.0..last.max(1.0), low - margin..high + margin])
}

fn band(iqm: &Estimate) -> [f64; 2] {
    iqm.interval.unwrap_or([iqm.value; 2])
}

fn draw_chart(
    area: &Area<'_>,
    env: &str,
    curves: &Curves,
    [steps, values]: [Range<f64>; 2],
) -> Drawn {
    let mut chart = ChartBuilder::on(area)
        .caption(env, (FONT, 24))
        .margin(15)
        .margin_right(35)
        .x_label_area_size(45)
        .y_label_area_size(LEFT - 15)
        .build_cartesian_2d(steps, values)?;
    chart
        .configure_mesh()
        .x_desc(match curves.x_axis {
            XAxis::Steps => "Env steps",
            XAxis::Seconds => "Seconds of training",
        })
        .y_desc(&curves.source)
        .label_style((FONT, 16))
        .x_label_formatter(&|&steps| tick(steps))
        .y_label_formatter(&|&value| tick(value))
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.1))
        .draw()?;
    let drawn = || {
        let all = curves.groups.iter().map(|curve| &curve.points).zip(COLORS);
        all.filter(|(curve, _)| !curve.is_empty())
    };
    for (curve, color) in drawn() {
        let edge = |side: usize| curve.iter().map(move |(step, iqm)| (*step, band(iqm)[side]));
        let outline: Vec<_> = edge(0).chain(edge(1).rev()).collect();
        chart.draw_series([Polygon::new(outline, color.mix(0.15))])?;
    }
    // After all of the bands, so that none covers a line.
    for (curve, color) in drawn() {
        let line = curve.iter().map(|(step, iqm)| (*step, iqm.value));
        let dot = if curve.len() == 1 { 4 } else { 0 };
        chart.draw_series(LineSeries::new(line, color.filled().stroke_width(2)).point_size(dot))?;
    }
    Ok(())
}

fn draw_legend(area: &Area<'_>, lines: &[LegendLine]) -> Drawn {
    let style = TextStyle::from((FONT, 16)).pos(Pos::new(HPos::Left, VPos::Center));
    for (row, (color, text)) in (0..).zip(lines) {
        let y = row * LINE_HEIGHT + LINE_HEIGHT / 2;
        if let Some(color) = color {
            area.draw(&PathElement::new([(LEFT - 35, y), (LEFT - 10, y)], color.stroke_width(3)))?;
        }
        area.draw_text(text, &style, (LEFT, y))?;
    }
    Ok(())
}

/// `0.3`, `250`, `20k` or `1.5M`.
fn tick(value: f64) -> String {
    let (scaled, unit) = match value.abs() {
        1e12.. => return format!("{:e}", value as f32),
        1e6.. => (value / 1e6, "M"),
        1e3.. => (value / 1e3, "k"),
        _ => (value, ""),
    };
    // Ticks are sums of floats, and may miss 0 by a rounding error.
    format!("{}{unit}", ((scaled * 1e12).round() / 1e12) as f32 + 0.0)
}

/// Breaks at a space where it can.
fn wrap(text: &str) -> Vec<String> {
    let (mut lines, mut rest) = (Vec::new(), text);
    while let Some((limit, _)) = rest.char_indices().nth(LONGEST_LINE) {
        let end = rest[..limit].rfind(' ').map_or(limit, |space| space + 1);
        lines.push(rest[..end].to_owned());
        rest = &rest[end..];
    }
    lines.push(rest.to_owned());
    lines
}
