//! What all pictures share: a grid of panels with axes, lines and areas.

use std::fmt::Display;
use std::path::Path;

use plotters::coord::Shift;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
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
/// A line with fewer points than this is drawn thicker, and so are as few dots.
const DENSE_LINE: usize = 400;
pub const THIN_BAR: u32 = 3;
pub const THICK_BAR: u32 = 7;
/// The name of a row has at most so many letters, each about so many pixels wide.
const LONGEST_ROW_NAME: usize = 44;
const LETTER_WIDTH: u32 = 8;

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
    /// One of many thin lines, or many pale dots.
    FaintLine,
    Cloud,
    /// A black line, and coloured dots, that stand out from those.
    BoldLine,
    Marks,
    /// A stroke of this width between each two points.
    Bars(u32),
    /// A thin grey one, which marks a place.
    Rule,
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
    pub x_title: String,
    pub y_title: String,
    /// Text in place of numbers at the heights 0, -1 and so on.
    pub row_names: Vec<String>,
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
        Self::styled(Style::Area, name, points)
    }

    pub fn styled(style: Style, name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self { style, ..Self::line(name, points) }
    }

    /// Those of the bars between some `ends` that are finite.
    pub fn bars(width: u32, name: &str, ends: impl IntoIterator<Item = [(f64, f64); 2]>) -> Self {
        let is_finite =
            |own: &[(f64, f64); 2]| own.iter().all(|(x, y)| x.is_finite() && y.is_finite());
        Self::styled(Style::Bars(width), name, ends.into_iter().filter(is_finite).flatten())
    }

    fn draw<'a, 'b: 'a>(&self, chart: &mut Chart<'a, 'b>, colour: RGBColor) -> Drawn {
        let points = self.points.iter().copied();
        let key: RGBColor = match self.style {
            Style::Line => colour,
            Style::Area => paled(colour, 0.5),
            Style::Band(share) => paled(COLOURS[0], share),
            Style::Dots | Style::BoldLine => BLACK,
            Style::FaintLine | Style::Cloud => paled(COLOURS[0], 0.6),
            Style::Marks => COLOURS[1],
            Style::Rule => paled(BLACK, 0.6),
            Style::Bars(width) => paled(COLOURS[0], if width > THIN_BAR { 1.0 } else { 0.55 }),
        };
        let drawn = match self.style {
            Style::Line => {
                let width = if self.points.len() < DENSE_LINE { 2 } else { 1 };
                chart.draw_series(LineSeries::new(points, key.mix(0.85).stroke_width(width)))?
            }
            Style::Area => chart.draw_series(AreaSeries::new(points, 0.0, key))?,
            Style::Band(_) => chart.draw_series([Polygon::new(self.points.clone(), key)])?,
            Style::Dots => {
                let radius: u32 = if self.points.len() < DENSE_LINE { 2 } else { 1 };
                chart.draw_series(points.map(|at| Circle::new(at, radius, key.filled())))?
            }
            Style::Rule => chart.draw_series(LineSeries::new(points, key))?,
            Style::Cloud => {
                chart.draw_series(points.map(|at| Circle::new(at, 2, key.mix(0.45).filled())))?
            }
            Style::Marks => chart.draw_series(points.map(|at| Circle::new(at, 3, key.filled())))?,
            Style::FaintLine => chart.draw_series(LineSeries::new(points, key.mix(0.45)))?,
            Style::BoldLine => chart.draw_series(LineSeries::new(points, key.stroke_width(3)))?,
            Style::Bars(width) => {
                let bar = |ends: &[(f64, f64)]| PathElement::new(ends, key.stroke_width(width));
                chart.draw_series(self.points.chunks(2).map(bar))?
            }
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
    /// The ranges of its two axes.
    fn ranges(&self, named: usize) -> [[f64; 2]; 2] {
        let points = || self.curves.iter().flat_map(|curve| &curve.points);
        let has = |picks: fn(Style) -> bool| self.curves.iter().any(|curve| picks(curve.style));
        let [left, right] = span(points().map(|&(x, _)| x));
        let has_ends: bool = has(|style| matches!(style, Style::Bars(_) | Style::Cloud));
        let margin: f64 = if has_ends { 0.04 * (right - left) } else { 0.0 };
        let xs: [f64; 2] = [left - margin, right + margin];
        if !self.row_names.is_empty() {
            return [xs, [0.3 - self.row_names.len() as f64, 0.7]];
        }
        let floor = has(|style| matches!(style, Style::Area | Style::BoldLine)).then_some(0.0);
        let [low, high] = span(points().map(|&(_, y)| y).chain(floor));
        // The legend gets room of its own above the curves.
        [
            xs,
            [
                floor.unwrap_or(low - 0.04 * (high - low)),
                high + (0.04 + 0.065 * named as f64) * (high - low),
            ],
        ]
    }

    fn draw_row_names(
        &self,
        area: &DrawingArea<SVGBackend, Shift>,
        chart: &Chart,
        left: f64,
    ) -> Drawn {
        let style = TextStyle::from(("sans-serif", 15)).pos(Pos::new(HPos::Right, VPos::Center));
        let (origin_x, origin_y) = area.get_base_pixel();
        for (row, name) in self.row_names.iter().enumerate() {
            let (x, y) = chart.backend_coord(&(left, -(row as f64)));
            let name: String = printable(name).chars().take(LONGEST_ROW_NAME).collect();
            area.draw_text(&name, &style, (x - origin_x - 8, y - origin_y))?;
        }
        Ok(())
    }

    fn draw(&self, area: &DrawingArea<SVGBackend, Shift>) -> Drawn {
        let named = self.curves.iter().filter(|curve| !curve.name.is_empty()).count();
        let [xs, [bottom, top]] = self.ranges(named);
        let letters: Option<usize> = self.row_names.iter().map(|name| name.chars().count()).max();
        let is_small: bool = area.dim_in_pixel().0 < WIDTH / 3;
        let ticks: usize = if is_small { 3 } else { 7 };

        let mut builder = ChartBuilder::on(area);
        if !self.title.is_empty() {
            builder.caption(printable(&self.title), ("sans-serif", 19));
        }
        let mut chart = builder
            .margin(12)
            .margin_right(if is_small { 8 } else { 28 })
            .x_label_area_size(40)
            .y_label_area_size(
                letters.map_or(76, |own| 16 + LETTER_WIDTH * own.min(LONGEST_ROW_NAME) as u32),
            )
            .build_cartesian_2d(xs[0]..xs[1], bottom..top)?;
        self.draw_row_names(area, &chart, xs[0])?;
        chart
            .configure_mesh()
            .x_labels(ticks)
            .y_labels(if letters.is_some() { 0 } else { ticks })
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.1))
            .label_style(("sans-serif", 15))
            .x_desc(printable(&self.x_title))
            .y_desc(printable(&self.y_title))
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
    let width: u32 = WIDTH.max(columns as u32 * height * u32::from(columns > 2));
    let page = SVGBackend::with_string(svg, (width, height * rows as u32)).into_drawing_area();
    page.fill(&WHITE)?;
    for (panel, area) in panels.iter().zip(page.split_evenly((rows, columns))) {
        // One with nothing at all leaves a gap.
        if !panel.curves.is_empty() || !panel.title.is_empty() {
            panel.draw(&area)?;
        }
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
