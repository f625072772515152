//! What a hosts.toml tells containerd, whoever wrote it.

use serde_json::{Value, json};

use crate::document::without_blanks;
use crate::facts::Observation;
use crate::resource::OWNED_HEADER;

const DOCKER_HUB: &str = "https://registry-1.docker.io";

/// One text, or lists of them at any depth.
fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(list) => list.iter().flat_map(texts).collect(),
        one => Vec::from_iter(one.as_str()),
    }
}

/// With the contents of the files that it names in the place of their paths.
fn connection(url: &str, table: &Value, seen: &Observation) -> Value {
    let content = |path: &str| match seen.has(path) {
        true => seen.text(path).trim_start_matches(OWNED_HEADER).trim().to_owned(),
        false => path.to_owned(),
    };
    let mut settings = table.clone();
    let contents = |key: &str| json!(texts(&table[key]).into_iter().map(content).collect::<Vec<_>>());
    let headers = table["header"].as_object().into_iter().flatten();
    let mut capabilities = texts(&table["capabilities"]);
    capabilities.sort_unstable();
    json_patch::merge(
        &mut settings,
        &json!({"host": null, "server": null, "header": null, "ca": contents("ca"), "client": contents("client")}),
    );
    settings["header"] = headers.map(|(name, values)| (name, json!(texts(values)))).collect();
    settings["capabilities"] = json!(capabilities);
    settings["skip_verify"] =
        json!((table["skip_verify"] == true && !url.starts_with("http://")).then_some(true));
    settings["override_path"] = json!((table["override_path"] == true).then_some(true));
    settings["url"] = url.into();
    without_blanks(settings)
}

/// `server`, how to speak to it (`own`), and `mirrors` in their order. Null for a file that is absent or changes nothing.
pub fn meaning(registry: &str, path: &str, seen: &Observation) -> Value {
    if !seen.has(path) {
        return Value::Null;
    }
    let Ok(file) = toml_edit::de::from_str::<Value>(&seen.text(path)) else {
        return json!({"is_invalid": true});
    };
    let tables = file["host"].as_object().into_iter().flatten();
    let mirrors: Vec<Value> = tables.map(|(url, table)| connection(url, table, seen)).collect();
    // kubespray writes this one on every host.
    if registry == "docker.io" && mirrors == [json!({"capabilities": ["pull", "resolve"], "url": DOCKER_HUB})]
    {
        return Value::Null;
    }
    let server = file["server"].as_str().map_or(format!("https://{registry}"), String::from);
    // Its turn as a mirror comes first.
    let is_mirror = mirrors.iter().any(|mirror| mirror["url"] == server);
    let own = (!is_mirror).then(|| connection(&server, &file, seen));
    json!({"server": file["server"], "own": own, "mirrors": mirrors})
}
