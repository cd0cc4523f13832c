//! Draws a speed-up. The scale is fixed, so that rows print as they come, and logarithmic.

/// Over the bars, and as wide.
pub const AXIS: &str = "  1x  4x  16x 64x ";

const CELLS_PER_DOUBLING: f64 = 2.0;
const SLOWER_CELLS: usize = 2;
const FASTER_CELLS: usize = AXIS.len() - SLOWER_CELLS;
const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];

/// A gain runs right from 1x, and a loss left.
pub fn bar(speed_up: f64) -> String {
    let cells = speed_up.log2() * CELLS_PER_DOUBLING;
    let slower = "░".repeat(((-cells).ceil() as usize).min(SLOWER_CELLS));
    let eighths = ((cells * 8.0).round() as usize).min(FASTER_CELLS * 8);
    let faster = "█".repeat(eighths / 8) + EIGHTHS[eighths % 8];
    format!("{slower:>SLOWER_CELLS$}{faster:<FASTER_CELLS$}")
}

#[test]
fn a_bar_ends_under_its_speed_up() {
    assert_eq!(AXIS, "  1x  4x  16x 64x ");
    let bars = [
        (0.01, "░░                "),
        (0.9, " ░                "),
        (1.0, "                  "),
        (1.2, "  ▌               "),
        (16.0, "  ████████        "),
        (f64::INFINITY, "  ████████████████"),
    ];
    assert_eq!(bars.map(|(speed_up, _)| bar(speed_up)), bars.map(|(_, expected)| expected));
}
