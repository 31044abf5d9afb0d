//! A command's flags, with the grammar and the complaints of the Commons CLI parser in zkCli.
//!
//! Flags may stand anywhere, `-sw` is `-s -w`, `-v3` and `-v=3` are `-v 3`, and `--` ends them.

use crate::failure::Failure;

/// The flags that a command knows, without their dash. One that ends in `:` takes a value.
pub type Known = &'static [&'static str];

#[derive(Debug, Default, PartialEq)]
pub struct Args {
    /// In the order given.
    pub flags: Vec<(&'static str, Option<String>)>,
    pub operands: Vec<String>,
}

impl Args {
    pub fn parse(known: Known, words: &[String]) -> Result<Args, Failure> {
        let mut args = Args::default();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            match word.strip_prefix('-') {
                None | Some("") => args.operands.push(word.clone()),
                Some("-") => args.operands.extend(words.by_ref().cloned()),
                Some(body) => {
                    let Some(name) = args.take_flags(known, body)? else { continue };
                    let value = words.next().filter(|word| can_be_value(known, word));
                    let missing = || {
                        complaint(
                            "MissingArgument",
                            &format!("Missing argument for option: {name}"),
                        )
                    };
                    args.flags.push((name, Some(value.ok_or_else(missing)?.clone())));
                }
            }
        }
        Ok(args)
    }

    pub fn has(&self, name: &str) -> bool {
        self.flags.iter().any(|(given, _)| *given == name)
    }

    /// If the flag was repeated, its first value.
    pub fn value(&self, name: &str) -> Option<&str> {
        self.flags.iter().find(|(given, _)| *given == name)?.1.as_deref()
    }

    pub fn operand(&self, index: usize) -> Option<&str> {
        self.operands.get(index).map(String::as_str)
    }

    /// The one flag that was given, for a command whose flags exclude each other.
    pub fn only_flag(&self) -> Result<Option<&'static str>, Failure> {
        let mut names = self.flags.iter().map(|(name, _)| *name);
        let Some(first) = names.next() else { return Ok(None) };
        match names.find(|name| *name != first) {
            None => Ok(Some(first)),
            Some(other) => Err(complaint(
                "AlreadySelected",
                &format!(
                    "The option '{other}' was specified but an option from this group has \
                     already been selected: '{first}'"
                ),
            )),
        }
    }

    /// Takes the flags in one word, and returns the last if its value is still to come.
    fn take_flags(&mut self, known: Known, body: &str) -> Result<Option<&'static str>, Failure> {
        let unknown = || complaint("UnrecognizedOption", &format!("Unrecognized option: -{body}"));
        if let Some((name, value)) = body.split_once('=') {
            let flag = find(known, name).filter(|flag| flag.takes_value && name.len() == 1);
            self.flags.push((flag.ok_or_else(unknown)?.name, Some(value.into())));
            return Ok(None);
        }
        let mut rest = body;
        while let Some(letter) = rest.chars().next() {
            let flag = find(known, body).or_else(|| find(known, &rest[..letter.len_utf8()]));
            let Flag { name, takes_value } = flag.ok_or_else(unknown)?;
            rest = &rest[name.len()..];
            if takes_value && rest.is_empty() {
                return Ok(Some(name));
            }
            self.flags.push((name, takes_value.then(|| std::mem::take(&mut rest).into())));
        }
        Ok(None)
    }
}

struct Flag {
    name: &'static str,
    takes_value: bool,
}

fn find(known: Known, wanted: &str) -> Option<Flag> {
    let flag = known.iter().find(|flag| flag.trim_end_matches(':') == wanted)?;
    Some(Flag { name: flag.trim_end_matches(':'), takes_value: flag.ends_with(':') })
}

/// Anything but a known flag can, a negative number included.
fn can_be_value(known: Known, word: &str) -> bool {
    let Some(body) = word.strip_prefix('-') else { return true };
    let names = [body.split('=').next(), body.get(..1)];
    body != "-" && names.into_iter().flatten().all(|name| find(known, name).is_none())
}

pub fn complaint(kind: &str, text: &str) -> Failure {
    Failure::new(format!("org.apache.commons.cli.{kind}Exception: {text}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Args, String> {
        Args::parse(&["s", "w", "v:", "add:"], &crate::words::split(line)).map_err(|f| f.message)
    }

    #[test]
    fn a_flag_has_several_spellings_and_may_stand_anywhere() {
        let plain = parse("-s -v 3 /a").unwrap();
        assert_eq!((plain.has("s"), plain.has("w"), plain.value("v")), (true, false, Some("3")));
        for line in ["/a -s -v3", "-sv 3 /a", "-sv3 /a", "-s /a -v=3"] {
            assert_eq!(parse(line).unwrap(), plain, "{line}");
        }
        assert_eq!(parse("-add x").unwrap().value("add"), Some("x"));
    }

    #[test]
    fn a_dash_does_not_always_begin_a_flag() {
        assert_eq!(parse("-v -1").unwrap().value("v"), Some("-1"));
        assert_eq!(parse("- -- -s").unwrap().operands, ["-", "-s"]);
    }

    #[test]
    fn mistakes_are_named() {
        for word in ["-z", "-sz", "--s", "-s=1", "-add=1", "-é", "-1"] {
            assert!(parse(word).unwrap_err().ends_with(&format!("Unrecognized option: {word}")));
        }
        for line in ["-v", "-v -s", "-v -- 3"] {
            assert!(parse(line).unwrap_err().ends_with("Missing argument for option: v"));
        }
        assert!(parse("-s -s -w").unwrap().only_flag().is_err());
    }
}
