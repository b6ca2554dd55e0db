//! Time against requests, as SVG: a panel for each work, and in it a line for each cloud from the
//! upstream driver's point to ours.

use diskmoor::Cloud;

use super::{Both, CLOUDS, PUBLISHES, SPREAD, STEADY, UNPUBLISHES, cost::Cost};

const PANELS: [(&str, &str); 4] = [
    (STEADY, "seconds added"),
    (SPREAD, "seconds added"),
    (PUBLISHES, "seconds"),
    (UNPUBLISHES, "seconds"),
];
const WIDTH: f64 = 300.0;
const HEIGHT: f64 = 190.0;

#[derive(Clone, Copy)]
pub(super) struct Point {
    pub(super) work: &'static str,
    pub(super) cloud: Cloud,
    pub(super) costs: Both<Cost>,
}

fn name_and_colour(cloud: Cloud) -> (&'static str, &'static str) {
    match cloud {
        Cloud::Aws => ("AWS (upstream is a model)", "#e69f00"),
        Cloud::Gce => ("GCE", "#009e73"),
        Cloud::Azure => ("Azure", "#0072b2"),
        _ => ("OpenStack", "#cc79a7"),
    }
}

pub(super) fn draw(points: &[Point]) -> String {
    let mut parts = vec![
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 780 610" font-family="sans-serif" font-size="12">"#.to_owned(),
        r#"<rect width="780" height="610" fill="white"/>"#.to_owned(),
        text(60.0, 22.0, "start", "Filled: diskmoor. Hollow: the upstream driver. Lower and further left is better."),
    ];
    let legend = CLOUDS.into_iter().zip([66.0, 270.0, 350.0, 440.0]);
    for (cloud, x) in legend.filter(|(cloud, _)| points.iter().any(|point| point.cloud == *cloud)) {
        let (name, colour) = name_and_colour(cloud);
        parts.extend([dot(x, 42.0, colour, colour), text(x + 10.0, 46.0, "start", name)]);
    }
    let corners = [(70, 90), (450, 90), (70, 365), (450, 365)];
    for ((work, unit), (x, y)) in PANELS.into_iter().zip(corners) {
        parts.push(format!(r#"<g transform="translate({x} {y})">"#));
        let points: Vec<_> = points.iter().filter(|point| point.work == work).collect();
        parts.extend(panel(work, unit, &points));
        parts.push("</g>".to_owned());
    }
    parts.push("</svg>\n".to_owned());
    parts.join("\n")
}

fn panel(work: &str, unit: &str, points: &[&Point]) -> Vec<String> {
    let costs = || points.iter().flat_map(|point| [point.costs.ours, point.costs.upstream]);
    let (most_x, most_y) =
        (axis_end(costs().map(|it| it.requests)), axis_end(costs().map(|it| it.seconds)));
    let mut parts = vec![
        format!(r#"<text y="-10" font-weight="bold">{work}</text>"#),
        text(WIDTH / 2.0, HEIGHT + 34.0, "middle", "requests"),
        format!(r#"<g transform="rotate(-90)">{}</g>"#, text(-HEIGHT / 2.0, -36.0, "middle", unit)),
    ];
    for share in [0.0, 0.25, 0.5, 0.75, 1.0] {
        let (x, y) = (WIDTH * share, HEIGHT * (1.0 - share));
        parts.push(format!(r##"<path d="M{x} 0V{HEIGHT}M0 {y}H{WIDTH}" stroke="#ddd"/>"##));
        parts.push(text(x, HEIGHT + 18.0, "middle", &(most_x * share).to_string()));
        parts.push(text(-8.0, y + 4.0, "end", &(most_y * share).to_string()));
    }
    for point in points {
        let place =
            |cost: Cost| (WIDTH * cost.requests / most_x, HEIGHT * (1.0 - cost.seconds / most_y));
        let Both { ours: (x, y), upstream: (from_x, from_y) } = point.costs.map(place);
        let (_, colour) = name_and_colour(point.cloud);
        parts.push(format!(
            r#"<path d="M{from_x:.1} {from_y:.1}L{x:.1} {y:.1}" stroke="{colour}"/>"#
        ));
        parts.extend([dot(from_x, from_y, "white", colour), dot(x, y, colour, colour)]);
    }
    parts
}

/// The end of an axis that holds all `values`, and divides into four round steps.
fn axis_end(values: impl Iterator<Item = f64>) -> f64 {
    let step = (values.fold(0.0, f64::max) / 4.0).max(1.0);
    let unit = 10_f64.powf(step.log10().floor());
    let unit = if unit > 1.0 { unit / 2.0 } else { unit };
    4.0 * (step / unit).ceil() * unit
}

fn dot(x: f64, y: f64, fill: &str, stroke: &str) -> String {
    format!(
        r#"<circle cx="{x:.1}" cy="{y:.1}" r="4.5" fill="{fill}" stroke="{stroke}" stroke-width="2"/>"#
    )
}

fn text(x: f64, y: f64, anchor: &str, words: &str) -> String {
    format!(r#"<text x="{x}" y="{y}" text-anchor="{anchor}">{words}</text>"#)
}
