//! Draws a comparison's timelines.

use std::error::Error;

use plotters::coord::Shift;
use plotters::prelude::*;

use crate::{Comparison, Second};

const SIZE: (u32, u32) = (880, 660);
const HEADER_HEIGHT: u32 = 84;
/// Longer runs are averaged down to this many points a line.
const MAX_POINTS: usize = 440;
const FONT: &str = "sans-serif";
const INK: RGBColor = RGBColor(0x24, 0x29, 0x2f);
const GRID: RGBColor = RGBColor(0xe6, 0xe8, 0xeb);
const FAULT: RGBColor = RGBColor(0xfd, 0xf3, 0xd8);
/// Distinct under the common kinds of colour blindness.
const COLOURS: [RGBColor; 5] = [
    RGBColor(0xb4, 0xb8, 0xbd),
    RGBColor(0xd5, 0x5e, 0x00),
    RGBColor(0x00, 0x72, 0xb2),
    RGBColor(0x00, 0x9e, 0x73),
    RGBColor(0xcc, 0x79, 0xa7),
];

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), Box<dyn Error>>;

struct Panel {
    title: &'static str,
    value: fn(&Second) -> f64,
    /// The axis reaches at least this high.
    least_top: f64,
}

const PANELS: [Panel; 3] = [
    Panel { title: "Goodput: successful calls/s", value: |s| s.successes.into(), least_top: 1.0 },
    Panel { title: "Server load: requests/s", value: |s| s.attempts.into(), least_top: 1.0 },
    Panel {
        title: "Circuits open: % of clients",
        value: |s| s.circuits_open * 100.0,
        least_top: 100.0,
    },
];

impl Comparison {
    /// An SVG image of goodput, server load and open circuits over time.
    pub fn to_svg(&self) -> String {
        let mut svg = String::new();
        let root = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        self.draw(root).expect("drawing into a string does not fail");
        svg
    }

    fn draw(&self, root: Area<'_>) -> Drawn {
        root.fill(&WHITE)?;
        let (header, body) = root.split_vertically(HEADER_HEIGHT);
        self.draw_header(&header)?;
        for (panel, area) in PANELS.iter().zip(body.split_evenly((PANELS.len(), 1))) {
            self.draw_panel(panel, &area)?;
        }
        Ok(root.present()?)
    }

    fn draw_header(&self, area: &Area<'_>) -> Drawn {
        let bold = (FONT, 19, FontStyle::Bold).into_font().color(&INK);
        area.draw(&Text::new(self.title.as_str(), (16, 14), bold))?;
        let traffic = format!("Simulated: {}", self.traffic());
        area.draw(&Text::new(traffic, (16, 36), (FONT, 16).into_font().color(&INK)))?;
        let lines = self.policies.iter().zip(COLOURS.iter().cycle());
        let keys = lines.map(|(entry, &colour)| (entry.name.as_str(), colour, 2));
        let mut x = 16;
        for (name, colour, reach) in
            keys.chain(self.scenario.has_fault().then_some(("fault", FAULT, 7)))
        {
            area.draw(&Rectangle::new([(x, 68 - reach), (x + 22, 68 + reach)], colour.filled()))?;
            area.draw(&Text::new(name, (x + 28, 63), (FONT, 16).into_font().color(&INK)))?;
            x += 52 + 7 * name.chars().count() as i32;
        }
        Ok(())
    }

    fn draw_panel(&self, panel: &Panel, area: &Area<'_>) -> Drawn {
        // Once calls stop arriving every line falls, which says nothing about the policies.
        let longest = self.policies.iter().map(|entry| entry.report.timeline.len()).max();
        let seconds = (self.scenario.last_arrival().as_secs() as usize).min(longest.unwrap_or(1));
        let lines: Vec<_> = (self.policies.iter())
            .map(|entry| points(&entry.report.timeline, seconds, panel.value))
            .collect();
        let top = 1.05 * lines.iter().flatten().fold(panel.least_top, |top, &(_, y)| top.max(y));

        area.draw(&Text::new(panel.title, (16, 8), (FONT, 16).into_font().color(&INK)))?;
        let mut chart = ChartBuilder::on(area)
            .margin_top(30)
            .margin_right(28)
            .x_label_area_size(26)
            .y_label_area_size(64)
            .build_cartesian_2d(0.0..seconds as f64, 0.0..top)?;
        let fault = self.scenario.fault();
        let [from, to] = [fault.start, fault.end].map(|at| at.as_secs_f64().min(seconds as f64));
        let shade = Rectangle::new([(from, 0.0), (to, top)], FAULT.filled());
        chart.draw_series(self.scenario.has_fault().then_some(shade))?;
        let tidy = |value: &f64| (value * 100.0).round() / 100.0;
        chart
            .configure_mesh()
            .disable_x_mesh()
            .max_light_lines(0)
            .bold_line_style(GRID)
            .axis_style(COLOURS[0])
            .label_style((FONT, 15).into_font().color(&INK))
            .y_labels(6)
            .x_label_formatter(&|x| format!("{} s", tidy(x)))
            .y_label_formatter(&|y| tidy(y).to_string())
            .draw()?;
        // The first line is wider, so that it still shows where another runs on top of it.
        let widths = std::iter::once(5).chain(std::iter::repeat(2));
        for ((line, colour), width) in lines.into_iter().zip(COLOURS.iter().cycle()).zip(widths) {
            chart.draw_series([PathElement::new(line, colour.stroke_width(width))])?;
        }
        Ok(())
    }
}

/// The mean of each stretch of the first `seconds`, at its middle. A finished run counts as idle.
fn points(timeline: &[Second], seconds: usize, value: fn(&Second) -> f64) -> Vec<(f64, f64)> {
    let step = seconds.div_ceil(MAX_POINTS);
    let point = |from: usize| {
        let length = step.min(seconds - from);
        let sum: f64 = timeline.iter().skip(from).take(length).map(value).sum();
        (from as f64 + length as f64 / 2.0, sum / length as f64)
    };
    (0..seconds).step_by(step).map(point).collect()
}
