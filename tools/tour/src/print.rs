//! How the tour looks on a terminal.

use std::io::{IsTerminal, Write, stdout};

/// Prose is wrapped to this many columns. Commands are not, so that they can be copied.
const WIDTH: usize = 100;

const BOLD: &str = "1";
const CYAN: &str = "36";
const GREEN: &str = "32";
const DIM: &str = "2";

pub fn title(text: &str) {
    line(BOLD, &format!("\n{text}"));
}

/// What is about to happen.
pub fn say(text: &str) {
    line("", &format!("\n{}", wrapped(text)));
}

pub fn command(text: &str) {
    line(CYAN, &format!("$ {text}"));
}

/// What came back. It may quote what users wrote, so a terminal's escape codes are removed.
pub fn seen(text: &str) {
    line(GREEN, &text.replace(char::is_control, " "));
}

/// Why it matters, and where to read how it is done.
pub fn lesson(text: &str, sources: &[&str]) {
    line("", &format!("\n{}", wrapped(&format!("Why it matters: {text}"))));
    line(DIM, &format!("Source: {}", sources.join(", ")));
}

fn line(style: &str, text: &str) {
    let has_colour = stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let text = if has_colour { &format!("\x1b[{style}m{text}\x1b[0m") } else { text };
    // After `pymusic tour | head`, `println!` would panic and leave a process killed.
    let _ = writeln!(stdout(), "{text}");
}

fn wrapped(text: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut().filter(|line| line.len() + word.len() < WIDTH) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(word.into()),
        }
    }
    lines.join("\n")
}
