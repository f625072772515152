//! Lists, counts, addresses and times as text, and text made small.

use std::net::{IpAddr, SocketAddr};
use std::sync::LazyLock;
use std::time::SystemTime;

use regex::Regex;

pub fn joined(items: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn size(bytes: u64) -> String {
    indicatif::HumanBytes(bytes).to_string()
}

/// Such as "3 days", in the largest unit that fits twice.
pub fn age(seconds: i64) -> String {
    let seconds = usize::try_from(seconds).unwrap_or_default();
    let units = [(24 * 3600, "day"), (3600, "hour"), (60, "minute")];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= 2 * length).unwrap_or((1, "second"));
    counted(seconds / length, unit)
}

/// Without the byte-order mark and the line ends that Windows adds.
pub fn as_on_unix(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// What to do about the last line up to `line` that was pasted from a web page or a word processor.
pub fn hint_at_lookalikes(text: &str, line: usize) -> Option<String> {
    let lines = text.lines().take(line).zip(1..);
    let (_, number) =
        lines.filter(|(text, _)| !text.trim_start().starts_with('#') && has_lookalikes(text)).last()?;
    Some(format!(
        "line {number} holds curly quotes or a no-break space; retype it with straight quotes and plain spaces"
    ))
}

pub fn has_lookalikes(text: &str) -> bool {
    text.contains(['“', '”', '‘', '’', '\u{a0}'])
}

pub fn https_url(address: IpAddr, port: u16) -> String {
    format!("https://{}", SocketAddr::new(address, port))
}

/// The time in a form that sorts, and that any file system takes in a name.
pub fn timestamp() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(['-', ':'], "")
}

/// With one word in place of each `timestamp`.
pub fn without_timestamps(text: &str) -> String {
    static STAMP: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| Regex::new("[0-9]{8}T[0-9]{6}Z"));
    STAMP.as_ref().map_or(text.into(), |stamp| stamp.replace_all(text, "TIME").into())
}

/// Of an RFC 3339 time in UTC.
pub fn unix_time(text: &str) -> Option<i64> {
    humantime::parse_rfc3339(text)
        .ok()?
        .duration_since(SystemTime::UNIX_EPOCH)
        .ok()?
        .as_secs()
        .try_into()
        .ok()
}

pub fn gzip(text: &str) -> Vec<u8> {
    use std::io::Write;
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    // Writing to memory cannot fail.
    encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish()).unwrap_or_default()
}
