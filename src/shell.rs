//! Shell scripts in which values are always quoted.
//!
//! Code comes only from `&'static str`, so text from a user or a host has no
//! way to become code.

use std::fmt::{self, Display};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Script(String);

impl Script {
    pub fn new(code: &'static str) -> Self {
        // A file ends in a newline, after which `arg` would begin another command.
        Self(code.trim_end().into())
    }

    pub fn function(name: &'static str, body: Script) -> Self {
        Self(format!("{name}() {{\n{body}\n}}"))
    }

    /// The script as one command, with a redirection or a pipe after it.
    pub fn group(self, after: &'static str) -> Self {
        Self(format!("{{\n{self}\n}} {after}"))
    }

    /// Runs `fallback` if the script's last command fails.
    pub fn or(self, fallback: Script) -> Self {
        self.group("||").then(fallback.group(""))
    }

    /// The script in a shell of its own, so that its `exit`, `cd` and variables end with it.
    pub fn subshell(self) -> Self {
        Self(format!("(\n{self}\n)"))
    }

    /// Appends one word to the script's last command.
    pub fn arg(mut self, word: impl Display) -> Self {
        self.0.push(' ');
        self.0.push_str(&quote(&word.to_string()));
        self
    }

    pub fn args(self, words: impl IntoIterator<Item = impl Display>) -> Self {
        words.into_iter().fold(self, Self::arg)
    }

    /// Sets a variable ahead of the script. Unlike an argument, it shows in no process list.
    pub fn with(self, name: &'static str, value: impl Display) -> Self {
        Self(format!("{name}={}\n{}", quote(&value.to_string()), self.0))
    }

    pub fn exporting(self, name: &'static str, value: impl Display) -> Self {
        Self(format!("export {name}={}\n{}", quote(&value.to_string()), self.0))
    }

    /// Sets `"$@"` ahead of the script.
    pub fn over(self, words: impl IntoIterator<Item = impl Display>) -> Self {
        Self::new("set --").args(words).then(self)
    }

    pub fn then(mut self, next: impl Into<Script>) -> Self {
        if !self.0.is_empty() {
            self.0.push('\n');
        }
        self.0.push_str(&next.into().0);
        self
    }
}

impl From<&'static str> for Script {
    fn from(code: &'static str) -> Self {
        Self::new(code)
    }
}

/// The script in the file `sh/NAME.sh` beside the caller's.
macro_rules! sh {
    ($name:literal) => {
        $crate::shell::Script::new(include_str!(concat!("sh/", $name, ".sh")))
    };
}

impl Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub fn quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// For a command that a person is to read and type.
pub fn quote_if_needed(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "/._-,".contains(c));
    if is_plain { word.into() } else { quote(word) }
}

#[derive(Clone, Debug, Default)]
pub struct Output {
    pub status: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.status == 0
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    /// For a command that prints files or keys, which no error may quote.
    pub fn or_fail_quietly(self, message: impl Into<String>) -> crate::diagnostic::Result<Self> {
        if self.succeeded() { Ok(self) } else { Self { stdout: Vec::new(), ..self }.or_fail(message) }
    }

    pub fn or_fail(self, message: impl Into<String>) -> crate::diagnostic::Result<Self> {
        if self.succeeded() {
            return Ok(self);
        }
        Err(crate::diagnostic::Diagnostic::new(message)
            .caused_by(format!("the command exited with status {}", self.status))
            .quoting("output", &self.text())
            .quoting("error output", &String::from_utf8_lossy(&self.stderr)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_reaches_a_real_shell_unchanged(text in r#"([-'"$`\\(){};*~! \n\ta-zé]|\$\(id\)){0,30}"#) {
            let script = Script::new(r#"printf '%s|%s|%s' "$value" "$1""#).arg(&text).with("value", &text).over([&text]);

            let output = std::process::Command::new("sh").arg("-c").arg(script.to_string()).output().unwrap();

            prop_assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("{text}|{text}|{text}"));
        }
    }
}
