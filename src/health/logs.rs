//! The line of a log that explains a crash.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::finding::Finding;

/// The most telling first: klog, zap, logrus and Go's runtime each have their own way.
static SIGNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let signs = [
        r#"^F\d{4} |"command failed"|^[Ee]rror: |^panic: |"level":"(fatal|panic)"|level=fatal|^containerd: |^flag provided|^invalid value"#,
        r#"^E\d{4} |"level":"error"|level=error"#,
        r"(?i)error|failed|cannot|no such|denied",
    ];
    signs.iter().filter_map(|sign| Regex::new(sign).ok()).collect()
});

pub fn telling_line(log: &str) -> Option<String> {
    // What the service manager adds says only that the process has ended.
    let lines = || log.lines().filter(|line| !line.contains(".service: ") || line.contains("Failed to"));
    let line = SIGNS.iter().find_map(|sign| lines().rfind(|line| sign.is_match(line)));
    Some(without_stack_trace(line.or_else(|| log.lines().next_back())?))
}

pub fn without_stack_trace(line: &str) -> String {
    let entry: Value = serde_json::from_str(line).unwrap_or_default();
    let parts: Vec<&str> = ["msg", "error"].iter().filter_map(|key| entry[key].as_str()).collect();
    if parts.is_empty() { line.into() } else { parts.join(": ") }
}

pub fn quote(finding: &mut Finding, log: &str) {
    let line = telling_line(log);
    if line.as_ref().is_some_and(|line| line.contains("address already in use")) {
        finding.advice = Some("another program holds its port; stop the one that `ss -ltnp` names".into());
        finding.command = None;
    }
    finding.add_evidence(line.map(|line| format!("log: {line}")));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fatal_line_is_chosen_over_the_noise_after_it() {
        for (log, line) in [
            (
                "E0102 10:00:00 a.go:1] noise\nError: unknown flag: --x\nE0102 later noise",
                "Error: unknown flag: --x",
            ),
            (
                "{\"level\":\"fatal\",\"msg\":\"discovery failed\",\"error\":\"no space\",\"stacktrace\":\"a\"}\ngoroutine 1",
                "discovery failed: no space",
            ),
            (
                "failed to load config\nkubelet.service: Failed with result 'exit-code'.",
                "failed to load config",
            ),
            ("starting\nserving", "serving"),
        ] {
            assert_eq!(telling_line(log).unwrap(), line);
        }
    }
}
