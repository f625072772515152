use crate::inventory::ssh::Bastion;
use crate::transport::hop::Hop;
use crate::transport::known_hosts::Known;
use crate::transport::options::Options;

const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f";

/// No line hides a later one, and a comment says nothing.
pub fn known_hosts(file: &[u8]) {
    let text = String::from_utf8_lossy(file);
    let comments: String = text.lines().map(|line| format!("#{line}\n")).collect();
    for name in ["w1.example.com", "[192.0.2.1]:2222"] {
        let counts = |text: &str| {
            let mut known = Known::default();
            known.add_text(text, "file", name);
            [known.keys.len(), known.revoked.len(), known.authorities.len()]
        };
        let [keys, revoked, authorities] = counts(&text);

        assert_eq!(counts(&format!("{text}\n{name} {KEY}")), [keys + 1, revoked, authorities]);
        assert_eq!(counts(&comments), [0; 3]);
    }
}

/// OpenSSH reads its configuration itself. kprov reads what `ssh -G` prints, with its tokens and jumps.
pub fn options(printed: &[u8]) {
    let text = String::from_utf8_lossy(printed);
    let options = Options::parse(&text);

    let (hop, tokens) = Hop::new("w1", Some("ops"), Some(2222), &options, &Options::default());

    assert_eq!((hop.user.as_str(), hop.port), ("ops", 2222));
    assert_eq!(tokens.expand(&text.replace('%', "%%")), text);
    let jumps = tokens.expand(options.get("proxyjump").unwrap_or_default());
    for bastion in jumps.split(',').filter_map(Bastion::parse) {
        // It becomes an argument of ssh.
        assert!(
            bastion.host.is_some_and(|host| !host.starts_with('-') && !host.contains(char::is_whitespace))
        );
    }
}
