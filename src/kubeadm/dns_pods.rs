//! Where CoreDNS's pods run, and their resources. kubeadm writes the Deployment afresh in each upgrade, so the live
//! one is compared each time.

use serde_json::{Value, json};

use crate::document::{is_blank, items, leaves, without_blanks};
use crate::facts::pod::quantity;
use crate::inventory::cluster::CoreDns;

/// What kubeadm's Deployment has, in the form of `wanted`.
pub fn standard() -> Value {
    json!({
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "tolerations": [
            {"key": "CriticalAddonsOnly", "operator": "Exists"},
            {"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"},
        ],
        "resources": {"requests": {"cpu": "100m", "memory": "70Mi"}, "limits": {"memory": "170Mi"}},
    })
}

/// Null if the inventory says nothing of the pods.
pub fn wanted(coredns: &CoreDns) -> Value {
    let tolerations: Value = coredns.tolerations.iter().map(|one| without_blanks(json!(one))).collect();
    let mut wanted = without_blanks(json!({"tolerations": tolerations, "resources": coredns.resources}));
    // A label's value may be empty.
    for (key, value) in &coredns.node_selector {
        wanted["nodeSelector"][&**key] = json!(value);
    }
    if is_blank(&wanted) { Value::Null } else { wanted }
}

/// The same parts of a live Deployment.
pub fn of(deployment: &Value) -> Value {
    let pod = &deployment["spec"]["template"]["spec"];
    json!({"nodeSelector": pod["nodeSelector"], "tolerations": pod["tolerations"], "resources": pod["containers"][0]["resources"]})
}

/// `live` with what is `wanted`. What only `previous` had goes back to kubeadm's.
pub fn reconcile(live: &Value, previous: &Value, wanted: &Value) -> Value {
    let (mut next, standard) = (live.clone(), standard());
    for key in leaves::of(previous).into_keys().chain(leaves::of(wanted).into_keys()) {
        let (now, value) =
            (leaves::get(live, &key), leaves::get(wanted, &key).or(leaves::get(&standard, &key)));
        // The API server writes `0.5` back as `500m`.
        let amount = |value: Option<&Value>| value?.as_str().filter(|_| key[0] == "resources").map(quantity);
        match value {
            _ if key[0] == "tolerations" || amount(now).is_some() && amount(now) == amount(value) => {}
            Some(value) => leaves::set(&mut next, &key, value.clone()),
            None => leaves::remove(&mut next, &key),
        }
    }
    let lists = |settings: &Value, one: &Value| items(&settings["tolerations"]).any(|other| other == one);
    let is_dropped = |one: &Value| lists(previous, one) && !lists(wanted, one) && !lists(&standard, one);
    let kept = items(&live["tolerations"]).filter(|one| !is_dropped(one));
    let all: Value =
        kept.chain(items(&wanted["tolerations"]).filter(|one| !lists(live, one))).cloned().collect();
    next["tolerations"] = if is_blank(&all) { Value::Null } else { all };
    next
}

/// The strategic patch that makes `next` of the Deployment, if they differ.
pub fn patch(deployment: &Value, next: &Value) -> Option<Value> {
    let mut pod = Some(leaves::merge_patch(&of(deployment), next)).filter(|patch| !is_blank(patch))?;
    if let Some(resources) = pod.as_object_mut()?.remove("resources") {
        let name = &deployment["spec"]["template"]["spec"]["containers"][0]["name"];
        pod["containers"] = json!([{"name": name, "resources": resources}]);
    }
    Some(json!({"spec": {"template": {"spec": pod}}}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_added_to_kubeadms_and_dropping_them_gives_kubeadms_back() {
        let written = "node_selector.infra = ''\ntolerations = [{ operator = 'Exists' }]
            resources.limits = { cpu = '0.5', memory = '1Gi' }";
        let wanted = wanted(&toml::from_str(written).unwrap());

        let mut live = reconcile(&standard(), &Value::Null, &wanted);

        assert_eq!(live["nodeSelector"], json!({"kubernetes.io/os": "linux", "infra": ""}));
        assert_eq!(live["tolerations"][2], json!({"operator": "Exists"}));
        assert_eq!(live["resources"]["limits"], json!({"cpu": "0.5", "memory": "1Gi"}));
        live["resources"]["limits"]["cpu"] = "500m".into();
        assert_eq!(reconcile(&live, &wanted, &wanted), live);
        assert_eq!(reconcile(&live, &wanted, &Value::Null), standard());
    }
}
