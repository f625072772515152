//! What editors and other systems make of a file.

/// The text itself, and then each form that must read like it. Tabs do not indent, since YAML forbids that.
pub fn forms(text: &str) -> [String; 4] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let spaced =
        text.replace('\n', " \t\n").replace(" = ", "\t=\t").replace(": ", ":\t").replace(", ", ",\t");
    [text.into(), windows, spaced, text.trim_end().into()]
}
