//! The task graph as Mermaid or DOT, with a box around each host's tasks.

use indexmap::IndexMap;

use crate::plan::graph::Graph;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Mermaid,
    Dot,
}

/// The edges between drawn nodes. A node with no work hands its own on.
fn edges(graph: &Graph) -> Vec<(usize, usize)> {
    let mut stands_for: Vec<Vec<usize>> = Vec::with_capacity(graph.nodes.len());
    let mut edges = Vec::new();
    for (index, node) in graph.nodes.iter().enumerate() {
        let mut before: Vec<usize> =
            node.after.iter().flat_map(|earlier| &stands_for[*earlier]).copied().collect();
        before.sort_unstable();
        before.dedup();
        if node.resource.is_some() || node.machine.is_none() {
            edges.extend(before.iter().map(|earlier| (*earlier, index)));
            stands_for.push([index].into());
        } else {
            stands_for.push(before);
        }
    }
    edges
}

pub fn draw(graph: &Graph, format: Format) -> String {
    let is_dot = format == Format::Dot;
    let mut boxes: IndexMap<Option<&str>, String> = IndexMap::new();
    for (index, node) in graph.nodes.iter().enumerate() {
        let label = match node.machine {
            None => format!("every {}", node.task.name),
            Some(_) if node.resource.is_some() => node.task.name.clone(),
            Some(_) => continue,
        };
        let line = if is_dot {
            format!("    n{index} [label=\"{label}\"];\n")
        } else {
            format!("    n{index}[\"{label}\"]\n")
        };
        boxes.entry(node.machine.map(|machine| machine.name())).or_default().push_str(&line);
    }
    let mut text = String::from(if is_dot {
        "digraph kprov {\n  rankdir=LR;\n  node [shape=box];\n"
    } else {
        "flowchart LR\n"
    });
    for (number, (host, lines)) in boxes.iter().enumerate() {
        text += &match host {
            None => lines.clone(),
            Some(host) if is_dot => {
                format!("  subgraph cluster_{number} {{\n    label=\"{host}\";\n{lines}  }}\n")
            }
            Some(host) => format!("  subgraph h{number}[\"{host}\"]\n{lines}  end\n"),
        };
    }
    for (from, to) in edges(graph) {
        text += &if is_dot { format!("  n{from} -> n{to};\n") } else { format!("  n{from} --> n{to}\n") };
    }
    text + if is_dot { "}\n" } else { "" }
}
