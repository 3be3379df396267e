//! What all pictures share: a grid of panels with axes, lines and areas.

use std::fmt::Display;
use std::path::Path;

use plotters::coord::Shift;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use sumout_data::checkpoint::refusal;
use sumout_model::Result;
use sumout_plan::text::amount;

use super::axis::{span, tick};

/// Okabe and Ito's colours, which the colour-blind can tell apart, and black.
const COLOURS: [RGBColor; 8] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
    RGBColor(200, 190, 50),
];
pub const MOST_NAMED_CURVES: usize = COLOURS.len();
const WIDTH: u32 = 1000;
const LONGEST_TEXT: usize = 90;
/// A line with fewer points than this is drawn thicker.
const DENSE_LINE: usize = 400;

type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;
type Drawn = DrawResult<(), SVGBackend<'static>>;

/// How a curve's points are drawn.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Style {
    #[default]
    Line,
    /// Filled down to 0.
    Area,
    /// An outline, filled with this share of the first colour.
    Band(f64),
    Dots,
}

#[derive(Default)]
pub struct Curve {
    /// Empty for one that the legend leaves out.
    pub name: String,
    pub points: Vec<(f64, f64)>,
    pub style: Style,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Scale {
    #[default]
    Plain,
    /// The points hold common logarithms.
    Logarithmic,
    Bytes,
}

#[derive(Default)]
pub struct Panel {
    pub title: String,
    pub x_title: &'static str,
    pub scale: Scale,
    pub curves: Vec<Curve>,
}

impl Curve {
    pub fn line(name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self {
            name: name.into(),
            points: points.into_iter().filter(|(x, y)| x.is_finite() && y.is_finite()).collect(),
            style: Style::Line,
        }
    }

    pub fn area(name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self { style: Style::Area, ..Self::line(name, points) }
    }

    fn draw<'a, 'b: 'a>(&self, chart: &mut Chart<'a, 'b>, colour: RGBColor) -> Drawn {
        let points = self.points.iter().copied();
        let key: RGBColor = match self.style {
            Style::Line => colour,
            Style::Area => paled(colour, 0.5),
            Style::Band(share) => paled(COLOURS[0], share),
            Style::Dots => BLACK,
        };
        let drawn = match self.style {
            Style::Line => {
                let width = if self.points.len() < DENSE_LINE { 2 } else { 1 };
                chart.draw_series(LineSeries::new(points, key.mix(0.85).stroke_width(width)))?
            }
            Style::Area => chart.draw_series(AreaSeries::new(points, 0.0, key))?,
            Style::Band(_) => chart.draw_series([Polygon::new(self.points.clone(), key)])?,
            Style::Dots => chart.draw_series(points.map(|at| Circle::new(at, 2, key.filled())))?,
        };
        if !self.name.is_empty() {
            drawn
                .label(printable(&self.name))
                .legend(move |(x, y)| Rectangle::new([(x, y - 4), (x + 18, y + 4)], key.filled()));
        }
        Ok(())
    }
}

/// White, with a `share` of `colour`.
fn paled(colour: RGBColor, share: f64) -> RGBColor {
    let mixed = |own: u8| (255.0 - share * f64::from(255 - own)) as u8;
    RGBColor(mixed(colour.0), mixed(colour.1), mixed(colour.2))
}

/// `text` without what XML cannot hold. The backend escapes the rest.
fn printable(text: &str) -> String {
    let is_forbidden =
        |letter: char| letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}');
    let letters = text.chars().take(LONGEST_TEXT);
    letters.map(|letter| if is_forbidden(letter) { ' ' } else { letter }).collect()
}

impl Scale {
    fn tick(self, y: f64, range: [f64; 2]) -> String {
        match self {
            Self::Plain => tick(y, range),
            Self::Logarithmic => {
                let places = usize::from((y - y.round()).abs() > 1e-6);
                format!("{:.places$e}", 10f64.powf(y))
            }
            Self::Bytes => amount(y as usize),
        }
    }
}

impl Panel {
    fn draw(&self, area: &DrawingArea<SVGBackend, Shift>) -> Drawn {
        let points = || self.curves.iter().flat_map(|curve| &curve.points);
        let floor = self.curves.iter().any(|curve| curve.style == Style::Area).then_some(0.0);
        let xs = span(points().map(|&(x, _)| x));
        let [low, high] = span(points().map(|&(_, y)| y).chain(floor));
        let named = self.curves.iter().filter(|curve| !curve.name.is_empty()).count();
        let bottom = floor.unwrap_or(low - 0.04 * (high - low));
        // The legend gets room of its own above the curves.
        let top = high + (0.04 + 0.065 * named as f64) * (high - low);

        let mut chart = ChartBuilder::on(area)
            .caption(printable(&self.title), ("sans-serif", 19))
            .margin(12)
            .margin_right(28)
            .x_label_area_size(40)
            .y_label_area_size(76)
            .build_cartesian_2d(xs[0]..xs[1], bottom..top)?;
        chart
            .configure_mesh()
            .x_labels(7)
            .y_labels(7)
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.1))
            .label_style(("sans-serif", 15))
            .x_desc(self.x_title)
            .x_label_formatter(&|&x| tick(x, xs))
            .y_label_formatter(&|&y| self.scale.tick(y, [bottom, top]))
            .draw()?;
        let mut taken: usize = 0;
        for curve in &self.curves {
            curve.draw(&mut chart, COLOURS[taken % COLOURS.len()])?;
            taken += usize::from(matches!(curve.style, Style::Line | Style::Area));
        }
        if named > 0 {
            chart
                .configure_series_labels()
                .position(SeriesLabelPosition::UpperRight)
                .label_font(("sans-serif", 15))
                .background_style(WHITE.mix(0.85))
                .draw()?;
        }
        Ok(())
    }
}

fn draw_page(svg: &mut String, panels: &[Panel], columns: usize, height: u32) -> Drawn {
    let rows = panels.len().div_ceil(columns).max(1);
    let page = SVGBackend::with_string(svg, (WIDTH, height * rows as u32)).into_drawing_area();
    page.fill(&WHITE)?;
    for (panel, area) in panels.iter().zip(page.split_evenly((rows, columns))) {
        panel.draw(&area)?;
    }
    page.present()
}

/// Writes `panels` in rows of `columns`, each row `height` pixels high.
pub fn write(path: &Path, panels: &[Panel], columns: usize, height: u32) -> Result<()> {
    let refuse = |cause: &dyn Display| {
        let message =
            format!("the picture cannot be written: {cause}; name a file in a folder that exists");
        refusal(path, message)
    };
    let mut svg = String::new();
    draw_page(&mut svg, panels, columns, height).map_err(|cause| refuse(&cause))?;
    std::fs::write(path, svg).map_err(|cause| refuse(&cause))
}
