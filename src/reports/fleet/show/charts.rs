//! A report's charts, as SVG. The plotting library escapes their text.

use anyhow::Result;
use jiff::SignedDuration;
use jiff::tz::TimeZone;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use serde::Serialize;

use super::numbers::{amount, count, percent};
use super::sections::MOST_LEMONS;
use crate::model::Class;
use crate::reports::fleet::study::{ErrorRate, Study};

const HARDWARE: RGBColor = RGBColor(0xc2, 0x4a, 0x2f);
const OTHER: RGBColor = RGBColor(0x6b, 0x8c, 0xae);
const INK: RGBColor = RGBColor(0x2a, 0x31, 0x3a);
const GRID: RGBColor = RGBColor(0xe4, 0xe7, 0xeb);

const FULL_WIDTH: u32 = 1040;
const HALF_WIDTH: u32 = 500;
const ROW_HEIGHT: u32 = 26;
const MOST_BARS: usize = MOST_LEMONS;
const LONGEST_LABEL: usize = 36;

#[derive(Serialize)]
pub struct Chart {
    title: String,
    caption: &'static str,
    is_wide: bool,
    svg: String,
}

struct Bar {
    label: String,
    length: f64,
    interval: Option<(f64, f64)>,
    text: String,
    colour: RGBColor,
}

/// Those with something to show.
pub fn all(study: &Study) -> Result<Vec<Chart>> {
    let charts = [
        timeline(study)?,
        commonest(study)?,
        deadliest(study)?,
        worst_nodes(study)?,
        lost_hours(study)?,
    ];
    Ok(charts.into_iter().flatten().collect())
}

fn timeline(study: &Study) -> Result<Option<Chart>> {
    let (faults, step_hours) = (&study.timeline.faults, study.timeline.step_hours);
    let Some(&most) = faults.iter().max().filter(|most| **most > 0) else {
        return Ok(None);
    };
    let (step, format) = match step_hours {
        1 => ("hour".into(), "%-d %b %R"),
        24 => ("day".into(), "%-d %b %Y"),
        168 => ("week".into(), "%-d %b %Y"),
        hours => (format!("{} weeks", hours / 168), "%b %Y"),
    };
    let date = |place: &f64| {
        let time = study.since + SignedDuration::from_hours(*place as i64 * step_hours);
        let date = TimeZone::system()
            .to_datetime(time)
            .strftime(format)
            .to_string();
        if place.fract() == 0.0 && time < study.until {
            date
        } else {
            String::new()
        }
    };
    let svg = draw((FULL_WIDTH, 220), |area| {
        let mut chart = ChartBuilder::on(area)
            .margin(8)
            .margin_right(40)
            .x_label_area_size(26)
            .y_label_area_size(44)
            .build_cartesian_2d(0.0..faults.len() as f64, 0..most + 1)?;
        chart
            .configure_mesh()
            .disable_x_mesh()
            .max_light_lines(1)
            .light_line_style(TRANSPARENT)
            .bold_line_style(GRID)
            .axis_style(GRID)
            .label_style(lettering())
            .x_labels(10)
            .y_labels(6)
            .x_label_formatter(&date)
            .draw()?;
        let columns = faults.iter().enumerate().filter(|(_, faults)| **faults > 0);
        chart.draw_series(columns.map(|(place, &faults)| {
            Rectangle::new(
                [(place as f64 + 0.1, 0), (place as f64 + 0.9, faults)],
                HARDWARE.filled(),
            )
        }))?;
        Ok(())
    })?;
    let caption = "Errors on one node less than an hour apart count as one fault.";
    Ok(Some(Chart {
        title: format!("Hardware faults per {step}"),
        caption,
        is_wide: true,
        svg,
    }))
}

fn error_bar(error: &ErrorRate, length: f64, text: String) -> Bar {
    Bar {
        label: format!("{}: {}", error.short_name(), error.summary),
        length,
        interval: None,
        text,
        colour: if error.class >= Class::Reset {
            HARDWARE
        } else {
            OTHER
        },
    }
}

fn commonest(study: &Study) -> Result<Option<Chart>> {
    let bars = study
        .errors()
        .map(|error| error_bar(error, error.count as f64, count(error.count)));
    bar_chart(
        "The commonest errors",
        "Red errors need a repair. Blue ones usually do not.",
        bars,
    )
}

fn deadliest(study: &Study) -> Result<Option<Chart>> {
    let bars = study.errors().filter_map(|error| {
        let chance = error.kill_chance?;
        let interval = Some((chance.low, chance.high));
        Some(Bar {
            interval,
            ..error_bar(error, chance.value, percent(chance.value))
        })
    });
    let mut bars: Vec<Bar> = bars.take(MOST_BARS).collect();
    bars.sort_by(|a, b| b.length.total_cmp(&a.length));
    bar_chart(
        "The chance that an error kills a job",
        "By failing or hanging it. The line spans the 95% confidence interval.",
        bars,
    )
}

fn worst_nodes(study: &Study) -> Result<Option<Chart>> {
    let bars = study.lemons.nodes.iter().map(|node| Bar {
        label: node.name.clone(),
        length: (node.faults + node.failed_jobs) as f64,
        interval: None,
        text: format!("{} + {}", node.faults, node.failed_jobs),
        colour: HARDWARE,
    });
    bar_chart("The worst nodes", "Faults + jobs that they killed.", bars)
}

fn lost_hours(study: &Study) -> Result<Option<Chart>> {
    let (jobs, downtime) = (study.jobs.as_ref(), study.downtime.as_ref());
    let losses = [
        (
            "Drained nodes",
            downtime.and_then(|downtime| downtime.gpu_hours_lost),
            HARDWARE,
        ),
        (
            "Jobs that hardware killed",
            jobs.map(|jobs| jobs.gpu_hours_killed),
            HARDWARE,
        ),
        (
            "Of that, spent hanging",
            jobs.map(|jobs| jobs.gpu_hours_hung),
            HARDWARE,
        ),
        (
            "Jobs that other errors killed",
            jobs.map(|jobs| jobs.gpu_hours_lost_to_other_errors),
            OTHER,
        ),
    ];
    let bars = losses.into_iter().filter_map(|(label, hours, colour)| {
        let length = hours.filter(|hours| *hours > 0.0)?;
        Some(Bar {
            label: label.into(),
            length,
            interval: None,
            text: amount(length),
            colour,
        })
    });
    bar_chart(
        "GPU-hours lost",
        "A killed job counts whole, whatever its checkpoints saved.",
        bars,
    )
}

fn bar_chart(
    title: &str,
    caption: &'static str,
    bars: impl IntoIterator<Item = Bar>,
) -> Result<Option<Chart>> {
    const GAP: i32 = 6;
    let bars: Vec<Bar> = bars.into_iter().take(MOST_BARS).collect();
    let reach = |bar: &Bar| bar.interval.map_or(bar.length, |(_, high)| high);
    let Some(longest) = bars.iter().map(reach).max_by(f64::total_cmp) else {
        return Ok(None);
    };
    let letters = bars
        .iter()
        .map(|bar| shortened(&bar.label).chars().count())
        .max();
    let svg = draw((HALF_WIDTH, ROW_HEIGHT * bars.len() as u32), |area| {
        let mut chart = ChartBuilder::on(area)
            .margin_left(16 + 6 * letters.unwrap_or(0) as u32)
            .margin_right(60)
            .build_cartesian_2d(0.0..longest, bars.len() as f64..0.0)?;
        for (row, bar) in bars.iter().enumerate() {
            let middle = row as f64 + 0.5;
            let corners = [(0.0, middle - 0.33), (bar.length, middle + 0.33)];
            chart.draw_series([Rectangle::new(corners, bar.colour.filled())])?;
            let whisker = |(low, high)| PathElement::new([(low, middle), (high, middle)], INK);
            chart.draw_series(bar.interval.map(whisker))?;

            let beside = |x, text, shift, side| {
                let style = lettering().pos(Pos::new(side, VPos::Center));
                EmptyElement::at((x, middle)) + Text::new(text, (shift, 0), style)
            };
            chart.draw_series([
                beside(0.0, shortened(&bar.label), -GAP, HPos::Right),
                beside(reach(bar), bar.text.clone(), GAP, HPos::Left),
            ])?;
        }
        Ok(())
    })?;
    Ok(Some(Chart {
        title: title.into(),
        caption,
        is_wide: false,
        svg,
    }))
}

fn shortened(label: &str) -> String {
    match label.char_indices().nth(LONGEST_LABEL) {
        Some((end, _)) => format!("{}…", label[..end].trim_end()),
        None => label.into(),
    }
}

fn lettering() -> TextStyle<'static> {
    ("sans-serif", 15).into_font().color(&INK)
}

fn draw(
    size: (u32, u32),
    paint: impl FnOnce(&DrawingArea<SVGBackend, Shift>) -> Result<()>,
) -> Result<String> {
    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
    paint(&area)?;
    area.present()?;
    drop(area);
    Ok(svg)
}
