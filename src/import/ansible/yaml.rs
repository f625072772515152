//! YAML 1.1 as PyYAML types it, with Ansible's tags. Ansible tries JSON first, whose numbers differ.

use std::collections::HashMap;

use granit_parser::{Event, Parser, ScalarStyle, Span, StrInput};
use indexmap::IndexMap;
use serde_json::Value;

use super::node::{Content, Place, YamlNode};
use super::vault::Vault;
use crate::diagnostic::{Diagnostic, Result};
use crate::limits::MAX_DEPTH;
use crate::text::hint_at_lookalikes;

const MAX_ALIASED_BYTES: usize = 32 << 20;

struct Builder<'a> {
    text: &'a str,
    events: Parser<'a, StrInput<'a>>,
    file: &'a Place,
    vault: &'a Vault,
    is_json: bool,
    anchors: HashMap<usize, YamlNode>,
    aliased_bytes: usize,
}

pub fn parse(text: &str, file: &Place, vault: &Vault) -> Result<YamlNode> {
    let is_json = serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
    let events = Parser::new_from_str(text);
    let mut builder =
        Builder { text, events, file, vault, is_json, anchors: HashMap::new(), aliased_bytes: 0 };
    let document = builder.node(0, false)?.unwrap_or(YamlNode::of(Value::Null, 1));
    match builder.node(0, false)? {
        Some(second) => Err(file
            .on_line(second.line)
            .error("a second YAML document")
            .hint("Ansible reads only files of one")),
        None => Ok(document),
    }
}

impl<'a> Builder<'a> {
    /// The next event that starts a node, or `None` at the end of a collection or of the file.
    fn next(&mut self) -> Result<Option<(Event<'a>, Span)>> {
        for next in self.events.by_ref() {
            let (event, span) = next.map_err(|error| {
                let line = error.marker().line();
                let error = self.file.on_line(line).error("not valid YAML").caused_by(error.info());
                hint_at_lookalikes(self.text, line).into_iter().fold(error, Diagnostic::hint)
            })?;
            match event {
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => break,
                event if event.is_node() => return Ok(Some((event, span))),
                _ => {}
            }
        }
        Ok(None)
    }

    fn node(&mut self, depth: usize, is_unsafe: bool) -> Result<Option<YamlNode>> {
        let Some((event, span)) = self.next()? else { return Ok(None) };
        let place = self.file.on_line(span.start.line());
        let too_deep = || place.error(format!("this nests deeper than the limit of {MAX_DEPTH}"));
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let tag = event.tag().map(|tag| tag.suffix().to_owned());
        let is_unsafe = is_unsafe || tag.as_deref() == Some("unsafe");
        let content = if let Some(anchor) = event.alias_id() {
            let node =
                self.anchors.get(&anchor).ok_or_else(|| place.error("an alias inside its own anchor"))?;
            let (bytes, height) = measure(node);
            self.aliased_bytes += bytes;
            check_copies(self.aliased_bytes, &place)?;
            if depth + height > MAX_DEPTH {
                return Err(too_deep());
            }
            node.content.clone()
        } else if let Some((text, style)) = event.scalar() {
            let is_plain = matches!(style, ScalarStyle::Plain { .. });
            match tag.as_deref() {
                Some("vault" | "vault-encrypted") => self.decrypted(text, &place)?,
                Some("unsafe") => Content::Unsafe(text.into()),
                None | Some("str") if is_unsafe && text.contains('{') => Content::Unsafe(text.into()),
                None if is_plain && self.is_json => {
                    Content::plain(serde_json::from_str(text).unwrap_or_default(), text)
                }
                None if is_plain => Content::plain(typed(text), text),
                Some("int" | "float" | "bool" | "null") => Content::Scalar(typed(text)),
                None | Some("str") => Content::Scalar(text.into()),
                Some(_) => {
                    return Err(place.error("unknown YAML tag").hint("put the value in quotes"));
                }
            }
        } else if matches!(event, Event::SequenceStart { .. }) {
            let items = std::iter::from_fn(|| self.node(depth + 1, is_unsafe).transpose());
            Content::List(items.collect::<Result<_>>()?)
        } else {
            self.map(depth + 1, is_unsafe, &place)?
        };
        let node = YamlNode { line: place.line, content };
        if let Some(anchor) = event.anchor_id() {
            self.aliased_bytes += measure(&node).0;
            check_copies(self.aliased_bytes, &place)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(Some(node))
    }

    fn decrypted(&self, text: &str, place: &Place) -> Result<Content> {
        self.vault.decrypt(text).map(Content::Decrypted).map_err(|error| error.at(place.location()))
    }

    fn map(&mut self, depth: usize, is_unsafe: bool, place: &Place) -> Result<Content> {
        let (mut merged, mut own) = (IndexMap::new(), IndexMap::new());
        while let Some(key) = self.node(depth, false)? {
            let at = self.file.on_line(key.line);
            let (Content::Scalar(name) | Content::Decimal(name, _)) = &key.content else {
                return Err(at
                    .error("a key that is not text")
                    .hint("a value that starts with {{ needs quotes"));
            };
            let name = name.as_str().map_or_else(|| name.to_string(), String::from);
            let value = self.node(depth, is_unsafe)?.unwrap_or(YamlNode::of(Value::Null, key.line));
            if name != "<<" {
                own.insert(name, YamlNode { line: key.line, ..value });
                continue;
            }
            // Of several merged maps the first wins.
            let sources = if let Content::List(_) = value.content { value.children() } else { vec![&value] };
            for source in sources.into_iter().rev() {
                merged.extend(source.as_map().ok_or_else(|| at.error("`<<` takes only maps"))?.clone());
            }
        }
        merged.extend(own);
        // This is how `ansible-inventory --list` writes the two tags.
        let tagged = |key| merged.get(key).and_then(YamlNode::template).filter(|_| self.is_json);
        match (tagged("__ansible_vault"), tagged("__ansible_unsafe")) {
            (Some(text), _) => self.decrypted(text, place),
            (_, Some(text)) => Ok(Content::Unsafe(text.into())),
            _ => Ok(Content::Map(merged)),
        }
    }
}

fn check_copies(bytes: usize, place: &Place) -> Result<()> {
    match bytes > MAX_ALIASED_BYTES {
        true => Err(place.error("the anchors and aliases come to more than the limit of 32 MiB")),
        false => Ok(()),
    }
}

/// Roughly the memory that a copy takes, and its levels.
fn measure(node: &YamlNode) -> (usize, usize) {
    let text = match &node.content {
        Content::Unsafe(text) | Content::Decrypted(text) | Content::Decimal(_, text) => text.len(),
        Content::Map(map) => map.keys().map(String::len).sum(),
        _ => node.template().map_or(0, str::len),
    };
    let children = node.children().into_iter().map(measure);
    children.fold((size_of::<YamlNode>() + text, 0), |all, one| (all.0 + one.0, all.1.max(one.1 + 1)))
}

fn typed(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => true.into(),
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => false.into(),
        _ => integer(text).map(Value::from).or_else(|| float(text).map(Value::from)).unwrap_or(text.into()),
    }
}

fn integer(text: &str) -> Option<i64> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    if !unsigned.starts_with(|c: char| c.is_ascii_digit()) || unsigned.contains(['-', '+']) {
        return None;
    }
    let digits = unsigned.replace('_', "");
    let size = match digits.as_bytes() {
        [b'0', b'x', ..] => i64::from_str_radix(&digits[2..], 16).ok()?,
        [b'0', b'b', ..] => i64::from_str_radix(&digits[2..], 2).ok()?,
        [b'0', ..] => i64::from_str_radix(&digits, 8).ok()?,
        // `1:30` is in base 60.
        _ => {
            let mut parts = digits.split(':');
            let first: i64 = parts.next()?.parse().ok()?;
            parts.try_fold(first, |sum, part| {
                let digit = part.parse().ok().filter(|digit| *digit < 60 && part.len() <= 2)?;
                sum.checked_mul(60)?.checked_add(digit)
            })?
        }
    };
    Some(if text.starts_with('-') { -size } else { size })
}

/// It needs a point, and a sign on its exponent.
fn float(text: &str) -> Option<f64> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "+0"));
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let starts_well = unsigned.starts_with(|c: char| c.is_ascii_digit()) || mantissa.starts_with('.');
    let is_float = starts_well && mantissa.contains('.') && exponent.starts_with(['-', '+']);
    text.replace('_', "").parse().ok().filter(|number: &f64| is_float && number.is_finite())
}
