//! Reading resolv.conf as glibc does, and editing it so that every other line stays byte for byte.

use super::lists::{Kind, Lists};

/// A line's kind, its entries, and any comment behind them.
fn parse_line(line: &[u8]) -> Option<(Kind, Vec<String>, String)> {
    let line = String::from_utf8_lossy(line);
    let (setting, comment) = line.split_at(line.find(['#', ';']).unwrap_or(line.len()));
    let mut words = setting.split_whitespace();
    let kind = match words.next().filter(|_| !line.starts_with(char::is_whitespace))? {
        // glibc skips one with nothing behind it, and keeps an earlier line's domains.
        "search" | "domain" if line.split_whitespace().count() > 1 => Kind::Search,
        "nameserver" => Kind::Nameserver,
        "options" => Kind::Options,
        _ => return None,
    };
    // systemd writes `search .` for none.
    Some((kind, words.filter(|word| *word != ".").map(String::from).collect(), comment.trim_end().into()))
}

fn lines(file: &[u8]) -> impl Iterator<Item = &[u8]> {
    file.split_inclusive(|byte| *byte == b'\n')
}

pub fn has_search_line(file: &[u8]) -> bool {
    lines(file).filter_map(parse_line).any(|(kind, ..)| kind == Kind::Search)
}

pub fn parse(file: &[u8]) -> Lists {
    let mut entries = Vec::new();
    for (kind, words, _) in lines(file).filter_map(parse_line) {
        // The last `search` or `domain` line wins.
        entries.retain(|(earlier, _)| kind != Kind::Search || *earlier != Kind::Search);
        entries.extend(words.into_iter().map(|word| (kind, word)));
    }
    entries.into_iter().collect()
}

pub fn edit(file: &[u8], wanted: &Lists) -> Vec<u8> {
    let current = parse(file);
    let (added, removed) = (wanted.minus(&current), current.minus(wanted));
    let mut lines: Vec<Vec<u8>> = lines(file).map(Vec::from).collect();
    for kind in
        Kind::ALL.into_iter().filter(|kind| !added.of(*kind).is_empty() || !removed.of(*kind).is_empty())
    {
        let own: Vec<_> =
            lines.iter().enumerate().filter_map(|(index, line)| Some((index, parse_line(line)?))).collect();
        let own: Vec<_> = own.into_iter().filter(|(_, (other, ..))| *other == kind).collect();
        let last = own.last().map(|(index, _)| *index);
        let mut pending = added.of(kind);
        for (index, (_, old, comment)) in &own {
            let mut words: Vec<&str> =
                old.iter().map(String::as_str).filter(|word| !removed.has(kind, word)).collect();
            if Some(*index) == last && kind != Kind::Nameserver {
                words.append(&mut pending);
            }
            if words != *old {
                // With no line left, glibc would fall back on an earlier one.
                words.extend((words.is_empty() && kind == Kind::Search && own.len() > 1).then_some("."));
                lines[*index] = line(kind, &words, comment);
            }
        }
        let at = last.map_or(lines.len(), |last| last + 1);
        let per_line = if kind == Kind::Nameserver { 1 } else { pending.len().max(1) };
        if let Some(previous) = lines[..at]
            .iter_mut()
            .rfind(|line| !line.is_empty())
            .filter(|line| !line.ends_with(b"\n") && !pending.is_empty())
        {
            previous.push(b'\n');
        }
        lines.splice(at..at, pending.chunks(per_line).map(|words| line(kind, words, "")));
    }
    lines.concat()
}

/// A comment gets a line of its own, since glibc would read its words as domains.
fn line(kind: Kind, words: &[&str], comment: &str) -> Vec<u8> {
    let comment = if comment.is_empty() { String::new() } else { format!("{comment}\n") };
    let setting =
        if words.is_empty() { String::new() } else { format!("{} {}\n", kind.keyword(), words.join(" ")) };
    (comment + &setting).into_bytes()
}
