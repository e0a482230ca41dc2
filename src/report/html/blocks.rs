//! An SVG picture of which rank holds which block of a value. All its text is numbers and identifiers.

use std::fmt::Write;

use irc_dialects::dist::{Axis, Layout, Mesh, Part};
use irc_dialects::ir::Type;
use irc_dialects::shape::{Bindings, Facts};

/// Rows or columns beyond these are left out.
const MOST_STRIPS: usize = 12;
/// How often the pattern is repeated for an unsplit factor that comes before a split one.
const MOST_REPEATS: i64 = 3;
const LISTED_RANKS: usize = 4;
const CELL_WIDTH: usize = 104;
const CELL_HEIGHT: usize = 44;
/// The margins, which hold the labels.
const LEFT: usize = 84;
const TOP: usize = 44;

/// One row or column: the coordinates of the ranks that hold it.
#[derive(Clone, Default)]
struct Strip {
    coords: Vec<(Axis, i64)>,
    label: String,
}

/// The first two split dims are drawn, as rows and columns.
pub fn picture(ty: &Type, layout: &Layout, facts: &Facts) -> String {
    let mut split = layout.dims.iter().enumerate().filter(|(_, dim)| !dim.parts().is_empty());
    let (first, second) = (split.next(), split.next());
    let (down, across) = match first {
        Some((dim, _)) if second.is_none() && dim + 1 == ty.rank() => (None, first),
        _ => (first, second),
    };
    let [rows, columns] = [down, across].map(|dim| strips(dim.map_or(&[], |(_, dim)| dim.parts()), layout.mesh, facts));
    let mut notes: Vec<String> = split.map(|(dim, _)| format!("dim {dim} is split too")).collect();
    if rows.len().max(columns.len()) > MOST_STRIPS {
        notes.push(format!("only the first {MOST_STRIPS} blocks are drawn"));
    }
    if let Some((reducer, _)) = layout.partial.first() {
        notes.push(format!("a block's ranks hold terms of a {}", reducer.name()));
    }
    let (rows, columns) = (&rows[..rows.len().min(MOST_STRIPS)], &columns[..columns.len().min(MOST_STRIPS)]);
    let (right, bottom) = (LEFT + columns.len() * CELL_WIDTH, TOP + rows.len() * CELL_HEIGHT);
    let (width, height) = (right.max(400) + 2, bottom + 6 + 18 * notes.len());
    let mut svg = format!(r#"<svg role="img" viewBox="0 0 {width} {height}" width="{width}">"#);
    for (r, row) in rows.iter().enumerate() {
        let y = TOP + r * CELL_HEIGHT;
        text(&mut svg, LEFT - 6, y + 26, "end", &row.label);
        for (c, column) in columns.iter().enumerate() {
            cell(&mut svg, LEFT + c * CELL_WIDTH, y, layout.mesh, &[&row.coords[..], &column.coords].concat());
        }
    }
    for (c, column) in columns.iter().enumerate() {
        text(&mut svg, LEFT + c * CELL_WIDTH + CELL_WIDTH / 2, TOP - 6, "middle", &column.label);
    }
    down.iter().for_each(|(dim, _)| text(&mut svg, LEFT - 6, TOP - 6, "end", &format!("dim {dim} ↓")));
    across.iter().for_each(|(dim, _)| text(&mut svg, LEFT, 16, "start", &format!("dim {dim} →")));
    notes.iter().enumerate().for_each(|(line, note)| text(&mut svg, LEFT, bottom + 18 * (line + 1), "start", note));
    svg + "</svg>"
}

/// Up to one more than [`MOST_STRIPS`] strips along a dim.
fn strips(parts: &[Part], mesh: Mesh, facts: &Facts) -> Vec<Strip> {
    let last_split = parts.iter().rposition(|part| !part.axes.is_empty()).map_or(0, |at| at + 1);
    let mut strips = vec![Strip::default()];
    let mut divide = |axis: Option<Axis>, count: i64| {
        let pieces = strips.iter().flat_map(|strip| (0..count).map(move |at| (strip, axis.map(|axis| (axis, at)))));
        let pieces = pieces.map(|(strip, coord)| strip.coords.iter().copied().chain(coord).collect());
        strips = pieces.take(MOST_STRIPS + 1).map(|coords| Strip { coords, label: String::new() }).collect();
    };
    for part in &parts[..last_split] {
        match part.axes.is_empty() {
            true => divide(None, part.size.as_constant().unwrap_or(MOST_REPEATS).clamp(1, MOST_REPEATS)),
            false => part.axes.iter().for_each(|&axis| divide(Some(axis), mesh.size(axis))),
        }
    }
    for strip in &mut strips {
        let coords = strip.coords.iter().map(|&(axis, at)| format!("{}={at}", mesh.axes()[axis].0));
        strip.label = range(parts, strip, mesh, facts).unwrap_or_else(|| coords.collect::<Vec<_>>().join(" "));
    }
    strips
}

/// The positions in a strip, where the dim is one factor of a known size.
fn range(parts: &[Part], strip: &Strip, mesh: Mesh, facts: &Facts) -> Option<String> {
    let [part] = parts else { return None };
    let mut bindings = Bindings::default();
    strip.coords.iter().for_each(|&(axis, at)| bindings.set_coord(mesh.coord_name(axis), at));
    let (start, length) = part.block(mesh, facts);
    let (start, length) = (bindings.try_evaluate(start)?, bindings.try_evaluate(length)?);
    Some(if length == 0 { "empty".to_owned() } else { format!("{start}:{}", start + length) })
}

fn cell(svg: &mut String, x: usize, y: usize, mesh: Mesh, coords: &[(Axis, i64)]) {
    let mut ranks = vec![0];
    let mut count = 1;
    for axis in 0..mesh.axes().len() {
        let fixed = coords.iter().find(|&&(other, _)| other == axis);
        let along = fixed.map_or(0..mesh.size(axis), |&(_, at)| at..at + 1);
        count *= (along.end - along.start) as usize;
        let deeper = ranks.iter().flat_map(|rank| along.clone().map(move |at| rank * mesh.size(axis) + at));
        ranks = deeper.take(LISTED_RANKS).collect();
    }
    let hue = (210 + ranks[0] * 137) % 360;
    let _ = write!(
        svg,
        r#"<rect x="{x}" y="{y}" width="{CELL_WIDTH}" height="{CELL_HEIGHT}" fill="hsl({hue} 70% 55% / 0.3)"/>"#
    );
    let listed: Vec<String> = ranks.iter().map(i64::to_string).collect();
    let heading = if count == 1 { "rank".to_owned() } else { format!("{count} ranks") };
    text(svg, x + CELL_WIDTH / 2, y + 18, "middle", &heading);
    text(svg, x + CELL_WIDTH / 2, y + 34, "middle", &(listed.join(" ") + if count > listed.len() { " …" } else { "" }));
}

fn text(svg: &mut String, x: usize, y: usize, anchor: &str, text: &str) {
    let _ = write!(svg, r#"<text x="{x}" y="{y}" text-anchor="{anchor}">{text}</text>"#);
}
