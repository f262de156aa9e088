//! Draws each workload's ratio to the best peer as a bar, on a scale where doubling and halving are equally long.

use std::fmt::Write;

pub struct Bar {
    pub workload: &'static str,
    pub peer: &'static str,
    pub ratio: f64,
}

const ROW: usize = 24;
const TOP: usize = 56;

fn x_of(ratio: f64) -> f64 {
    370.0 + 110.0 * ratio.clamp(0.25, 8.0).log2()
}

pub fn svg(bars: &[Bar]) -> Result<String, std::fmt::Error> {
    let (mut svg, bottom) = (String::new(), TOP + bars.len() * ROW);
    let height = bottom + 12;
    writeln!(
        svg,
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="840" height="{height}" font-family="sans-serif" font-size="13">"#
    )?;
    writeln!(svg, r#"<rect width="100%" height="100%" fill="white"/>"#)?;
    writeln!(
        svg,
        r#"<text x="12" y="22" font-weight="bold">Skidway against the best peer: right of 1× is better</text>"#
    )?;
    for ratio in [0.25, 0.5, 1.0, 2.0, 4.0, 8.0] {
        let (x, stroke) = (x_of(ratio), if ratio == 1.0 { "black" } else { "lightgray" });
        writeln!(svg, r#"<path d="M{x} {TOP}V{bottom}" stroke="{stroke}"/>"#)?;
        writeln!(svg, r#"<text x="{x}" y="{}" text-anchor="middle">{ratio}×</text>"#, TOP - 8)?;
    }
    for (row, Bar { workload, peer, ratio }) in bars.iter().enumerate() {
        let (y, one, end) = (TOP + row * ROW + ROW / 2, x_of(1.0), x_of(*ratio));
        let color = if *ratio >= 1.0 { "steelblue" } else { "chocolate" };
        writeln!(svg, r#"<path d="M{one} {y}H{end:.0}" stroke="{color}" stroke-width="14"/>"#)?;
        writeln!(svg, r#"<text x="12" y="{}">{workload}</text>"#, y + 4)?;
        writeln!(svg, r#"<text x="{:.0}" y="{}">{ratio:.2}× {peer}</text>"#, end.max(one) + 6.0, y + 4)?;
    }
    Ok(svg + "</svg>\n")
}
