//! A comparison as text.

use std::fmt::{self, Display};

use super::{Comparison, Estimate, metric};

const HEADINGS: [&str; 8] =
    ["#", "Finished", "Failed", "Unfinished", "IQM", "95% interval", "P(beats #1)", "95% interval"];

impl Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let iqms = self.groups.iter().filter_map(|group| group.iqm.as_ref());
        let largest = iqms.map(|iqm| iqm.value.abs()).fold(0.0, f64::max);
        // About four digits of the largest.
        let decimals =
            if largest > 0.0 { (3.0 - largest.log10().floor()).clamp(0.0, 9.0) } else { 1.0 };
        let mut rows = vec![(HEADINGS.map(str::to_owned), "Settings".to_owned())];
        for (index, group) in self.groups.iter().enumerate() {
            let [number, finished, failed, unfinished] =
                [index + 1, group.finished, group.failed, group.unfinished]
                    .map(|count| count.to_string());
            let [iqm, around_iqm] = cells(group.iqm.as_ref(), decimals as usize);
            let [chance, around_chance] = cells(group.probability_of_improvement.as_ref(), 2);
            let caveat = if group.too_few_seeds { " (too few seeds)" } else { "" };
            let unscored = match group.finished - group.scored {
                0 => String::new(),
                count => format!(" ({count} with no score)"),
            };
            rows.push((
                [number, finished, failed, unfinished, iqm, around_iqm, chance, around_chance],
                format!("{}{unscored}{caveat}", group.label),
            ));
        }
        writeln!(
            f,
            "{} on {} in the last evaluation: interquartile mean (IQM) over seeds",
            metric::title(&self.metric),
            self.env
        )?;
        let widths: [usize; 8] = std::array::from_fn(|column| {
            rows.iter().map(|row| row.0[column].len()).fold(0, usize::max)
        });
        for (cells, label) in &rows {
            writeln!(f)?;
            cells.iter().zip(widths).try_for_each(|(cell, width)| write!(f, "{cell:>width$}  "))?;
            f.write_str(label)?;
        }
        if !self.notes.is_empty() {
            write!(f, "\n\n{}", self.notes.join("\n"))?;
        }
        Ok(())
    }
}

fn cells(estimate: Option<&Estimate>, decimals: usize) -> [String; 2] {
    let value = estimate.map(|estimate| format!("{:.decimals$}", estimate.value));
    let interval = estimate.and_then(|estimate| estimate.interval);
    let interval = interval.map(|[low, high]| format!("[{low:.decimals$}, {high:.decimals$}]"));
    [value, interval].map(|cell| cell.unwrap_or_else(|| "-".to_owned()))
}
