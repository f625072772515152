//! The three lists of a resolver's configuration, and what the inventory does to them.

use serde::{Deserialize, Serialize};

use crate::inventory::host::Dns;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Search,
    Nameserver,
    Options,
}

impl Kind {
    pub const ALL: [Kind; 3] = [Self::Search, Self::Nameserver, Self::Options];

    /// As resolv.conf spells it.
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Search => "search",
            Self::Nameserver => "nameserver",
            Self::Options => "options",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lists(Vec<(Kind, String)>);

/// `Example.org.` and `example.org` are one domain.
fn same(a: &str, b: &str) -> bool {
    a.trim_end_matches('.').eq_ignore_ascii_case(b.trim_end_matches('.'))
}

impl Lists {
    pub fn of(&self, kind: Kind) -> Vec<&str> {
        self.iter().filter(|(own, _)| *own == kind).map(|(_, entry)| entry).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Kind, &str)> {
        self.0.iter().map(|(kind, entry)| (*kind, entry.as_str()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, kind: Kind, entry: &str) -> bool {
        self.iter().any(|(own, other)| own == kind && same(entry, other))
    }

    pub fn plus(&self, more: &Lists) -> Lists {
        self.iter().chain(more.iter()).collect()
    }

    pub fn minus(&self, unwanted: &Lists) -> Lists {
        self.iter().filter(|(kind, entry)| !unwanted.has(*kind, entry)).collect()
    }
}

impl<S: AsRef<str>> FromIterator<(Kind, S)> for Lists {
    fn from_iter<I: IntoIterator<Item = (Kind, S)>>(entries: I) -> Self {
        let mut lists = Self::default();
        for (kind, entry) in entries {
            if !lists.has(kind, entry.as_ref()) {
                lists.0.push((kind, entry.as_ref().into()));
            }
        }
        lists
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edits {
    pub add: Lists,
    pub remove: Lists,
}

impl Edits {
    pub fn asked_by(dns: &Dns) -> Self {
        let lists = |search: &[_], servers: &[crate::inventory::values::Address], options: &[_]| -> Lists {
            let search = search
                .iter()
                .map(|domain: &crate::inventory::values::Domain| (Kind::Search, domain.to_string()));
            let servers = servers.iter().map(|server| (Kind::Nameserver, server.0.to_string()));
            let options = options
                .iter()
                .map(|option: &crate::inventory::values::ResolverOption| (Kind::Options, option.to_string()));
            search.chain(servers).chain(options).collect()
        };
        Self {
            add: lists(&dns.search, &dns.nameservers, &dns.options),
            remove: lists(&dns.remove.search, &dns.remove.nameservers, &dns.remove.options),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.add.is_empty() && self.remove.is_empty()
    }

    /// What `current` becomes, and what kprov has then done to it in all. `made` is what it had done so far.
    pub fn merge(&self, current: &Lists, made: &Edits) -> (Lists, Edits) {
        let inherited = current.minus(&made.add).plus(&made.remove);
        let kept = current.minus(&made.add.minus(&self.add));
        let merged = kept.plus(&inherited).plus(&self.add).minus(&self.remove);
        let made = Edits { add: self.add.minus(&inherited), remove: inherited.minus(&merged) };
        (merged, made)
    }
}
