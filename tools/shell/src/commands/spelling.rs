//! The spellings of ZooKeeper 3.4, which tutorials still teach: a watch or a version as a last word.

use crate::console::Console;
use crate::failure::Failure;
use crate::flags::{Args, Known};

/// Parses a command's words, turning an older spelling into today's flags.
pub fn parse(
    name: &str,
    known: Known,
    words: &[String],
    console: &mut Console,
) -> Result<Args, Failure> {
    let (args, warning) = modernise(name, known, words)?;
    if let Some((old, new)) = warning {
        console.err(format!(
            "'{name} path [{old}]' has been deprecated. Please use '{name} {new} path' instead."
        ));
    }
    Ok(args)
}

/// The older word and the newer flags, where zkCli warns of them.
type Warning = Option<(&'static str, &'static str)>;

fn modernise(name: &str, known: Known, words: &[String]) -> Result<(Args, Warning), Failure> {
    let usual_operands = if name == "set" { 2 } else { 1 };
    // The old way to say "any version" looks like a flag.
    let says_any = matches!(name, "set" | "delete")
        && words.get(usual_operands..).is_some_and(|rest| rest == ["-1"])
        && !words[..usual_operands].iter().any(|word| word.starts_with('-'));
    let mut args = match says_any {
        true => Args { flags: Vec::new(), operands: words.to_vec() },
        false => Args::parse(known, words)?,
    };
    let Some(extra) = args.operands.get(usual_operands).cloned() else { return Ok((args, None)) };
    let warning = match name {
        "get" => Some(("watch", "[-s] [-w]")),
        "ls" | "stat" => Some(("watch", "[-w]")),
        "delete" => Some(("version", "[-v version]")),
        _ => None,
    };
    match name {
        "get" | "ls" | "ls2" | "stat" => {
            // As in zkCli, it is the second word that becomes the flag, whatever it said.
            let mut words = words.to_vec();
            words[1] = "-w".into();
            args = Args::parse(known, &words)?;
        }
        "set" | "delete" if extra.parse::<i32>().is_ok() => args.flags.push(("v", Some(extra))),
        _ => {}
    }
    Ok((args, warning))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn modern(name: &str, line: &str) -> Args {
        modernise(name, &["w", "v:"], &crate::words::split(line)).unwrap().0
    }

    #[test]
    fn a_last_word_asks_for_a_watch() {
        assert_eq!(modern("get", "/a true"), modern("get", "-w /a"));
    }

    #[test]
    fn a_last_number_is_the_expected_version() {
        assert_eq!(modern("set", "/a 5 3").value("v"), Some("3"));
        assert_eq!(modern("set", "/a 5 -1").value("v"), Some("-1"));
        assert_eq!(modern("delete", "/a 3").value("v"), Some("3"));
        assert_eq!(modern("delete", "-v 2 /a 3").value("v"), Some("2"));
        assert_eq!(modern("set", "/a 5").value("v"), None);
        assert_eq!(modern("set", "/a two words").value("v"), None);
    }
}
