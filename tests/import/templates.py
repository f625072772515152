#!/usr/bin/env python3
"""Prints, as JSON, what kubespray's own templates give each host of an inventory.

Arguments: a checkout, the output of `ansible-inventory --list`, and a file of extra variables.
Ansible's own engine fills the templates. Only what the playbooks learn from a host is made up here.
"""

import ipaddress
import json
import sys
from pathlib import Path
from typing import Any

import yaml
from ansible.parsing.dataloader import DataLoader
from ansible.plugins.loader import init_plugin_loader
from ansible.template import Templar

Variables = dict[str, Any]

# From weakest to strongest: a role's own default wins over the shared one.
ROLES = ["kubespray?defaults", "download", "etcd*", "network_plugin/*", "kubernetes/*"]


def text_of(path: Path) -> str:
    """The filters of the collection ansible.utils go by their short names here."""
    return path.read_text().replace("ansible.utils.", "")


def variables_in(paths: list[Path]) -> Variables:
    documents = [
        yaml.load(text_of(path).replace("!unsafe", ""), yaml.CSafeLoader)
        for path in paths
    ]
    return {
        name: value
        for document in documents
        for name, value in (document or {}).items()
    }


def ipaddr(value: str, query: str | int) -> str:
    if isinstance(query, int):
        network = ipaddress.ip_network(value, strict=False)
        return f"{network[query]}/{network.prefixlen}"
    return {"net": value, "address": value.split("/")[0]}[query]


def learnt(host: str, listing: Variables) -> Variables:
    """Facts, and what the playbooks work out from them."""

    def members(group: Variables) -> list[str]:
        below = [
            name
            for child in group.get("children", [])
            for name in members(listing.get(child, {}))
        ]
        return list(dict.fromkeys(group.get("hosts", []) + below))

    groups = {
        name: members(group) for name, group in listing.items() if name != "_meta"
    }
    own = listing["_meta"]["hostvars"][host]
    address = "{{ ip if ipv4_stack | default(true) else ip6 }}"
    return {
        "inventory_hostname": host,
        "groups": groups,
        "group_names": [name for name, hosts in groups.items() if host in hosts],
        "ansible_os_family": "Debian",
        "ansible_architecture": "x86_64",
        "ansible_facts": {"os_family": "Debian", "architecture": "x86_64"},
        "hostvars": {host: {"main_ip": address}},
        "main_ip": address,
        "main_ips": [address],
        "fallback_ip": own["ip"],
        "fallback_ips": {host: own["ip"]},
        "kubelet_cgroup_driver": "systemd",
        "kubeadm_certificate_key": "a" * 64,
        "etcd_access_addresses": "https://{{ main_ip | ipwrap }}:2379",
        "etcd_events_access_addresses_semicolon": "https://192.0.2.11:2383",
        "apiserver_sans": [],
        "ssl_ca_dirs": [],
    }


def filled(template: Path, variables: Variables) -> str:
    templar = Templar(DataLoader(), variables=variables)
    templar.environment.filters["ipaddr"] = ipaddr
    templar.environment.filters["ipwrap"] = (
        lambda host: f"[{host}]" if ":" in host else host
    )
    return str(
        templar.template(
            text_of(template), convert_data=False, escape_backslashes=False
        )
    )


def main(checkout: Path, listing: Variables, extra: Path) -> None:
    init_plugin_loader()
    roles = checkout / "roles"
    defaults = variables_in(
        [
            path
            for role in ROLES
            for path in sorted(roles.glob(f"{role}/defaults/**/*.y*ml"))
        ]
    )
    fixed = variables_in(sorted(roles.glob("kubespray?defaults/vars/**/*.y*ml")))
    result: Variables = {}
    for host, own in listing["_meta"]["hostvars"].items():
        own = json.loads(json.dumps(own).replace("ansible.utils.", ""))
        variables = (
            defaults | own | fixed | learnt(host, listing) | variables_in([extra])
        )
        version = Templar(DataLoader(), variables=variables).template(
            "{{ kube_version }}"
        )
        api = "v1beta4" if int(version.split(".")[1]) >= 31 else "v1beta3"
        kubelet = filled(
            roles / "kubernetes/node/templates/kubelet-config.v1beta1.yaml.j2",
            variables,
        )
        result[host] = {"kubelet": yaml.safe_load(kubelet)}
        if "kube_control_plane" in variables["group_names"]:
            kubeadm = filled(
                roles
                / f"kubernetes/control-plane/templates/kubeadm-config.{api}.yaml.j2",
                variables,
            )
            result[host]["kubeadm"] = list(yaml.safe_load_all(kubeadm))
    json.dump(result, sys.stdout)


if __name__ == "__main__":
    main(
        Path(sys.argv[1]), json.loads(Path(sys.argv[2]).read_text()), Path(sys.argv[3])
    )
