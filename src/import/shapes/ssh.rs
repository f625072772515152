//! A `ProxyCommand` that only hops through another host.

use serde_json::{Value as Json, json};

use crate::import::ansible::jinja::Outcome;

/// The `bastion` in SSH's arguments, and the `rest` of them. Any other kind of command stays in the rest.
pub fn proxy_command(arguments: &Json) -> Outcome<Json> {
    let text = arguments.as_str().unwrap_or_default();
    let mut words = shlex::split(text).unwrap_or_default();
    let found = words.iter().enumerate().find_map(|(index, word)| {
        let is_joined = word.starts_with("-o");
        let command = word.trim_start_matches("-o").trim_start().strip_prefix("ProxyCommand")?;
        Some((
            if is_joined { index } else { index.checked_sub(1)? }..=index,
            hop(command.trim_start_matches(['=', ' ']))?,
        ))
    });
    let Some((option, bastion)) = found else { return Ok(json!({"bastion": null, "rest": text})) };
    words.drain(option);
    Ok(json!({"bastion": bastion, "rest": words.join(" ")}))
}

fn hop(command: &str) -> Option<Json> {
    let words = shlex::split(command)?;
    let mut words = words.iter().map(String::as_str);
    words.next().filter(|program| *program == "ssh" || program.ends_with("/ssh"))?;
    let (mut bastion, mut forwards) = (json!({}), false);
    while let Some(word) = words.next() {
        if !word.starts_with('-') {
            // A second word would be a command to run there.
            bastion.get("host").is_none().then_some(())?;
            let (user, host) = word.rsplit_once('@').map_or((None, word), |(user, host)| (Some(user), host));
            bastion["host"] = host.into();
            user.into_iter().for_each(|user| bastion["user"] = user.into());
            continue;
        }
        let (flag, joined) = word.split_at_checked(2)?;
        let mut value = || Some(joined).filter(|joined| !joined.is_empty()).or_else(|| words.next());
        match flag {
            "-q" | "-A" if joined.is_empty() => {}
            "-W" => forwards = matches!(value()?, "%h:%p" | "[%h]:%p"),
            "-p" => bastion["port"] = value()?.parse::<u16>().ok()?.into(),
            "-l" => bastion["user"] = value()?.into(),
            "-i" => bastion["key"] = super::local_path(&value()?.into()).ok()?,
            // kprov checks host keys and keeps connections open in its own way.
            "-o" => {
                let option = value()?;
                ["StrictHostKeyChecking", "UserKnownHostsFile", "Control"]
                    .iter()
                    .find(|own| option.starts_with(**own))?;
            }
            _ => return None,
        }
    }
    // SSH would fill in its tokens, such as `%r`.
    (forwards && bastion.get("host").is_some() && !bastion.to_string().contains('%')).then_some(bastion)
}
