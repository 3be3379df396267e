//! What all pictures share: a grid of panels with axes, lines and areas.

use std::path::Path;

use plotters::coord::Shift;
use plotters::prelude::*;
use sumout_data::checkpoint::refusal;
use sumout_model::Result;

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

#[derive(Default)]
pub struct Curve {
    /// Empty for one that the legend leaves out.
    pub name: String,
    pub points: Vec<(f64, f64)>,
    /// Whether it is filled down to 0.
    pub is_area: bool,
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
            is_area: false,
        }
    }

    pub fn area(name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self { is_area: true, ..Self::line(name, points) }
    }
}

/// `text` without what XML cannot hold. The backend escapes the rest.
fn printable(text: &str) -> String {
    text.chars()
        .take(LONGEST_TEXT)
        .map(|letter| {
            if letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}') {
                ' '
            } else {
                letter
            }
        })
        .collect()
}

/// A range with room for `values`, wide enough to have ticks.
pub fn span(values: impl Iterator<Item = f64>) -> [f64; 2] {
    let [low, high] = values
        .map(|x| x.clamp(-1e300, 1e300))
        .fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], x| [low.min(x), high.max(x)]);
    match (low <= high, 1e-9 * low.abs().max(high.abs()).max(1e-280)) {
        (false, _) => [0.0, 1.0],
        (true, least) if high - low < least => {
            [low - (1e6 * least).max(0.5), high + (1e6 * least).max(0.5)]
        }
        _ => [low, high],
    }
}

/// A tick's number, with enough digits to tell it from its neighbours on an axis over `range`.
fn tick(x: f64, [low, high]: [f64; 2]) -> String {
    let finest = (high - low).log10().floor() - 1.0;
    let largest = low.abs().max(high.abs()).log10().floor();
    let trim = |digits: &str| {
        if digits.contains('.') {
            digits.trim_end_matches('0').trim_end_matches('.')
        } else {
            digits
        }
        .to_owned()
    };
    match format!("{x:.*e}", (largest - finest) as usize).split_once('e') {
        _ if x.abs() < 1e-6 * (high - low) => "0".into(),
        Some((digits, exponent)) if !(-4.0..9.0).contains(&largest) => {
            format!("{}e{exponent}", trim(digits))
        }
        _ => trim(&format!("{x:.*}", (-finest).max(0.0) as usize)),
    }
}

impl Panel {
    fn draw(&self, area: &DrawingArea<SVGBackend, Shift>) -> DrawResult<(), SVGBackend<'static>> {
        let points = || self.curves.iter().flat_map(|curve| &curve.points);
        let floor = self.curves.iter().any(|curve| curve.is_area).then_some(0.0);
        let xs = span(points().map(|point| point.0));
        let [low, high] = span(points().map(|point| point.1).chain(floor));
        let named = self.curves.iter().filter(|curve| !curve.name.is_empty()).count();
        // The legend gets room of its own above the curves.
        let ys = [
            floor.unwrap_or(low - 0.04 * (high - low)),
            high + (0.04 + 0.065 * named as f64) * (high - low),
        ];
        let mut chart = ChartBuilder::on(area)
            .caption(printable(&self.title), ("sans-serif", 19))
            .margin(12)
            .margin_right(28)
            .x_label_area_size(40)
            .y_label_area_size(76)
            .build_cartesian_2d(xs[0]..xs[1], ys[0]..ys[1])?;
        let y_tick = |&y: &f64| match self.scale {
            Scale::Plain => tick(y, ys),
            Scale::Logarithmic => {
                format!("{:.*e}", usize::from((y - y.round()).abs() > 1e-6), 10f64.powf(y))
            }
            Scale::Bytes => sumout_plan::text::amount(y as usize),
        };
        chart
            .configure_mesh()
            .x_labels(7)
            .y_labels(7)
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.1))
            .label_style(("sans-serif", 15))
            .x_desc(self.x_title)
            .x_label_formatter(&|&x| tick(x, xs))
            .y_label_formatter(&y_tick)
            .draw()?;
        for (Curve { name, points, is_area }, colour) in
            self.curves.iter().zip(COLOURS.into_iter().cycle())
        {
            let pale = RGBColor(127 + colour.0 / 2, 127 + colour.1 / 2, 127 + colour.2 / 2);
            let (drawn, key) = match is_area {
                true => {
                    (chart.draw_series(AreaSeries::new(points.iter().copied(), 0.0, pale))?, pale)
                }
                false => (
                    chart.draw_series(LineSeries::new(
                        points.iter().copied(),
                        colour.mix(0.85).stroke_width(1 + u32::from(points.len() < 400)),
                    ))?,
                    colour,
                ),
            };
            if !name.is_empty() {
                drawn.label(printable(name)).legend(move |(x, y)| {
                    Rectangle::new([(x, y - 4), (x + 18, y + 4)], key.filled())
                });
            }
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

/// Writes `panels` in rows of `columns`, each row `height` pixels high.
pub fn write(path: &Path, panels: &[Panel], columns: usize, height: u32) -> Result<()> {
    let mut svg = String::new();
    let rows = panels.len().div_ceil(columns).max(1);
    let drawn = {
        let page =
            SVGBackend::with_string(&mut svg, (WIDTH, height * rows as u32)).into_drawing_area();
        page.fill(&WHITE)
            .and_then(|()| {
                panels
                    .iter()
                    .zip(page.split_evenly((rows, columns)))
                    .try_for_each(|(panel, area)| panel.draw(&area))
            })
            .and_then(|()| page.present())
    };
    drawn.map_err(std::io::Error::other).and_then(|()| std::fs::write(path, svg)).map_err(|cause| {
        refusal(
            path,
            format!("the picture cannot be written: {cause}; name a file in a folder that exists"),
        )
    })
}
