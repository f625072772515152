//! Python's literals, which Ansible tries on INI values and on what a template prints.

use serde_json::{Map, Value};

use crate::limits::MAX_DEPTH;

pub fn or_text(text: &str) -> Value {
    parse(text).unwrap_or_else(|| text.into())
}

pub fn parse(text: &str) -> Option<Value> {
    let mut cursor = Cursor(text);
    let value = cursor.tuple_or_one(0)?;
    let rest = cursor.0.trim_start();
    (rest.is_empty() || rest.starts_with('#')).then_some(value)
}

struct Cursor<'a>(&'a str);

impl Cursor<'_> {
    fn take(&mut self, mark: char) -> bool {
        self.0.trim_start().strip_prefix(mark).map(|rest| self.0 = rest).is_some()
    }

    fn is_at_end(&self) -> bool {
        self.0.trim_start().chars().next().is_none_or(|next| ")]}#".contains(next))
    }

    fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.is_at_end() {
            items.push(item(self)?);
            if !self.take(',') {
                break;
            }
        }
        Some(items)
    }

    fn tuple_or_one(&mut self, depth: usize) -> Option<Value> {
        let first = self.value(depth)?;
        if !self.take(',') {
            return Some(first);
        }
        Some([first].into_iter().chain(self.separated(|cursor| cursor.value(depth))?).collect())
    }

    fn value(&mut self, depth: usize) -> Option<Value> {
        let depth = Some(depth + 1).filter(|depth| *depth <= MAX_DEPTH)?;
        if self.take('[') {
            self.separated(|cursor| cursor.value(depth)).filter(|_| self.take(']')).map(Value::Array)
        } else if self.take('(') {
            let inner = if self.is_at_end() { Value::Array(Vec::new()) } else { self.tuple_or_one(depth)? };
            self.take(')').then_some(inner)
        } else if self.take('{') {
            let entries = self.separated(|cursor| {
                let key = cursor.value(depth).filter(|_| cursor.take(':'))?;
                Some((key.as_str().map_or_else(|| key.to_string(), String::from), cursor.value(depth)?))
            })?;
            self.take('}').then(|| Map::from_iter(entries).into())
        } else if let Some(quote) = ['\'', '"'].into_iter().find(|quote| self.take(*quote)) {
            self.text(quote).map(Value::String)
        } else {
            self.word()
        }
    }

    fn text(&mut self, quote: char) -> Option<String> {
        let (mut text, mut rest) = (String::new(), self.0.chars());
        loop {
            match rest.next()? {
                end if end == quote => break,
                '\\' => match rest.next()? {
                    'n' => text.push('\n'),
                    'r' => text.push('\r'),
                    't' => text.push('\t'),
                    plain @ ('\\' | '\'' | '"') => text.push(plain),
                    other => text.extend(['\\', other]),
                },
                other => text.push(other),
            }
        }
        self.0 = rest.as_str();
        Some(text)
    }

    fn word(&mut self) -> Option<Value> {
        let rest = self.0.trim_start();
        let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && !"_.+-".contains(c));
        let word;
        (word, self.0) = rest.split_at(end.unwrap_or(rest.len()));
        match word {
            "True" => Some(true.into()),
            "False" => Some(false.into()),
            "None" => Some(Value::Null),
            _ => number(word),
        }
    }
}

fn number(word: &str) -> Option<Value> {
    let unsigned = word.strip_prefix(['-', '+']).unwrap_or(word);
    if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.')
        || word.ends_with('_')
        || word.contains("__")
    {
        return None;
    }
    let (digits, sign) =
        (unsigned.replace('_', "").to_lowercase(), if word.starts_with('-') { -1 } else { 1 });
    let in_base = [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().find(|(mark, _)| digits.starts_with(mark));
    if let Some((_, base)) = in_base {
        return Some((i64::from(u32::from_str_radix(&digits[2..], base).ok()?) * sign).into());
    }
    if digits.contains(['.', 'e']) {
        return digits
            .parse()
            .ok()
            .filter(|size: &f64| size.is_finite())
            .map(|size| (size * sign as f64).into());
    }
    // Python refuses `010`.
    digits
        .parse()
        .ok()
        .filter(|size| *size == 0 || !digits.starts_with('0'))
        .map(|size: i64| (size * sign).into())
}
