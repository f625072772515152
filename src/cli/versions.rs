//! `versions`: the defaults and working ranges for each minor of Kubernetes.

use serde::Serialize;
use serde_json::json;

use super::remote::Output;
use super::shared::{CommandResult, Status};
use crate::inventory::Version;
use crate::inventory::versions::{self, Component, MINORS};
use crate::report::{self, table};

#[derive(clap::Args)]
pub struct Versions {
    /// Only this version of Kubernetes, such as 1.34
    #[arg(value_parser = parse_minor)]
    kubernetes: Option<u32>,
    #[arg(long, value_parser = Output::parser(None), default_value = "text")]
    pub output: Output,
}

pub fn parse_minor(text: &str) -> Result<u32, String> {
    let version = Version::parse(text).or(Version::parse(&format!("{text}.0")));
    let known = version.filter(|version| version.major == 1 && MINORS.contains(&version.minor));
    known.map(|version| version.minor).ok_or(format!(
        "kprov knows 1.{} to 1.{}",
        MINORS.start(),
        MINORS.end()
    ))
}

#[derive(PartialEq, Serialize)]
struct Fit {
    default: Option<Version>,
    works: Option<String>,
    supported: Option<String>,
}

impl Fit {
    fn of(component: &Component, minor: u32) -> Self {
        let default =
            Some(component.default_for(minor)).filter(|default| component.can_work(*default, minor));
        let works =
            component.works_with(minor).map(|range| default.map_or("none".into(), |_| range.to_string()));
        let until = component.end_of_life(minor).map(|day| format!("until {day}"));
        Self { default, works, supported: component.supported_with(minor).map(ToString::to_string).or(until) }
    }
}

/// Minors in a row that are alike share a line.
fn lines(component: &Component, minors: &[u32]) -> Vec<[String; 6]> {
    let runs = minors.chunk_by(|a, b| Fit::of(component, *a) == Fit::of(component, *b));
    let line = |(index, run): (usize, &[u32])| {
        let (first, last) = (*run.first()?, *run.last()?);
        let Fit { default, works, supported } = Fit::of(component, first);
        let once = |text: &str| if index == 0 { text.into() } else { String::new() };
        let span = if first == last { format!("1.{first}") } else { format!("1.{first}-1.{last}") };
        let [default, works, supported] =
            [default.map(String::from), works, supported].map(|cell| cell.unwrap_or("-".into()));
        Some([once(&component.name), span, default, works, supported, once(&component.source)])
    };
    runs.enumerate().filter_map(line).collect()
}

pub fn run(arguments: &Versions) -> CommandResult {
    let minors: Vec<u32> =
        MINORS.filter(|minor| arguments.kubernetes.is_none_or(|only| only == *minor)).collect();
    if arguments.output == Output::Json {
        let entry = |component: &Component| {
            let fits = minors.iter().map(|minor| (format!("1.{minor}"), json!(Fit::of(component, *minor))));
            let entry = json!({"source": component.source, "kubernetes": serde_json::Map::from_iter(fits)});
            (component.name.clone(), entry)
        };
        let components = serde_json::Map::from_iter(versions::all().iter().map(entry));
        report::json_result(json!({"components": components}), true);
    } else {
        let rows = versions::all().iter().flat_map(|component| lines(component, &minors));
        report::to_stdout(&table::text(
            ["NAME", "KUBERNETES", "DEFAULT", "WORKS", "SUPPORTED", "SOURCE"],
            rows,
        ));
    }
    Ok(Status::Done)
}
