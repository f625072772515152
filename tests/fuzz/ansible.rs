use serde_json::{Value, json};

use crate::diagnostic::Result;
use crate::import::ansible::groups::{ALL, Inventory};
use crate::import::ansible::node::Place;
use crate::import::ansible::vault::Vault;
use crate::import::ansible::{self, structured};

/// Spaces around a line mean nothing.
pub fn ini(file: &[u8]) {
    let Ok(text) = str::from_utf8(file) else { return };

    let outline = read(text, ansible::ini::read);

    assert_eq!(read(&text.replace('\n', " \t\n\t"), ansible::ini::read), outline);
}

pub fn yaml(file: &[u8]) {
    let Ok(text) = str::from_utf8(file) else { return };

    read(text, |text, file, inventory| {
        structured::read(&ansible::yaml::parse(text, file, &Vault::default())?, file, inventory)
    });
}

/// The groups and the names of the hosts' variables. A group must hold all the hosts of its children.
fn read(text: &str, reader: fn(&str, &Place, &mut Inventory) -> Result<()>) -> Option<Value> {
    let mut inventory = Inventory::default();
    inventory.group(ALL);
    if let Err(error) = reader(text, &Place::top_of("file"), &mut inventory).and_then(|()| inventory.settle())
    {
        let lines = 1..=text.split(['\n', '\r']).count() + 1;
        assert!(error.location.iter().all(|place| lines.contains(&place.line)), "{error:?}");
        return None;
    }
    for (name, group) in &inventory.groups {
        let below = group.children.iter().flat_map(|child| inventory.members(child));
        assert!(
            below.chain(&group.hosts).all(|host| inventory.is_in(host, name) && inventory.is_in(host, ALL))
        );
    }
    let groups = inventory.groups.iter().map(|(name, group)| json!([name, group.members.len()]));
    let hosts = inventory.hosts.keys().take(8);
    let hosts = hosts.map(|host| json!([host, Vec::from_iter(inventory.variables_of(host).keys())]));
    Some(groups.chain(hosts).collect())
}
