//! Commands from a person: line editing, history and completion.

use std::io::{self, Write};
use std::path::PathBuf;

use rustyline::completion::{Completer, Pair};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Context, Editor, ExternalPrinter};

use crate::client::{Client, State};
use crate::failure::{Failure, Outcome};
use crate::shell::{PROMPT_PATIENCE, Shell};
use crate::{commands, format, walk, words};

pub fn converse(shell: &mut Shell) -> Outcome {
    edit_lines(shell).map_err(|error| Failure::new(format!("Cannot use the terminal: {error}")))
}

fn edit_lines(shell: &mut Shell) -> rustyline::Result<()> {
    shell.interactive = true;
    shell.console.out("Welcome to ZooKeeper! Type \"help\" for the commands; Tab completes.");
    if let Err(error) = shell.client.try_to_connect(PROMPT_PATIENCE) {
        shell.console.err(format!("{error}. Still trying."));
    }
    let config = Config::builder().completion_type(CompletionType::List).max_history_size(1000)?;
    let mut editor = Editor::<Completion, FileHistory>::with_config(config.build())?;
    // A missing or unwritable history file is no reason to turn the user away.
    let history_file = history_file();
    _ = history_file.as_ref().map(|file| editor.load_history(file));
    match editor.create_external_printer() {
        Ok(mut printer) => shell.console.show_live_events(move |text| _ = printer.print(text)),
        // A dumb terminal has no line to redraw.
        Err(_) => {
            shell.console.show_live_events(|text| _ = io::stdout().write_all(text.as_bytes()))
        }
    }
    while !shell.finished {
        editor.set_helper(Some(Completion(shell.client.clone())));
        let prompt = shell.prompt();
        let input = match shell.console.await_input(|| editor.readline(&prompt)) {
            Ok(input) => input,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => break,
            Err(error) => return Err(error),
        };
        // Pasted text arrives as one input, however many lines it has.
        for line in input.lines() {
            if shell.finished {
                break;
            }
            if is_worth_keeping(line) {
                editor.add_history_entry(line)?;
                _ = history_file.as_ref().map(|file| editor.append_history(file));
            }
            shell.run_line(line);
        }
    }
    Ok(())
}

fn history_file() -> Option<PathBuf> {
    match std::env::var_os("ZABRA_HISTORY") {
        Some(file) => (!file.is_empty()).then(|| file.into()),
        None => Some(std::env::home_dir()?.join(".zabra_history")),
    }
}

/// Passwords stay off the disk, and so does a line that begins with a space.
fn is_worth_keeping(line: &str) -> bool {
    !line.starts_with(' ') && words::split(line).first().is_some_and(|name| name != "addauth")
}

struct Completion(Client);

impl Completer for Completion {
    type Candidate = Pair;

    fn complete(
        &self,
        line: &str,
        end: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        Ok(complete(&line[..end], |parent| {
            // Waiting for a server would freeze the keyboard.
            let connected = matches!(self.0.state(), State::Connected | State::ReadOnly);
            let listing = connected.then(|| self.0.list(parent, false).ok()).flatten();
            listing.map(|listing| listing.children).unwrap_or_default()
        }))
    }
}

impl rustyline::Helper for Completion {}
impl rustyline::highlight::Highlighter for Completion {}
impl rustyline::validate::Validator for Completion {}
impl rustyline::hint::Hinter for Completion {
    type Hint = String;
}

/// Where the last word of `typed` starts, and what could replace it.
fn complete(typed: &str, children: impl Fn(&str) -> Vec<String>) -> (usize, Vec<Pair>) {
    let start = words::last_start(typed);
    let (before, word) = (typed[..start].trim(), typed[start..].trim_start_matches(['"', '\'']));
    if before.is_empty() || before == "help" {
        let names = commands::names().filter(|name| name.starts_with(word));
        let pair = |name| Pair { display: String::from(name), replacement: format!("{name} ") };
        return (start, names.map(pair).collect());
    }
    let Some((parent, prefix)) = word.rsplit_once('/').filter(|_| word.starts_with('/')) else {
        return (start, Vec::new());
    };
    let parent = if parent.is_empty() { "/" } else { parent };
    let mut names = children(parent);
    // The line editor prints candidates as they are.
    let is_safe = |name: &str| !name.contains(|c: char| c.is_control() || format::is_hazard(c));
    names.retain(|name| name.starts_with(prefix) && is_safe(name));
    names.sort();
    let needs_quotes = typed[start..] != *word || names.iter().any(|name| name.contains(' '));
    let pair = |name: String| {
        let path = walk::join(parent, &name);
        let quote = if path.contains('"') { '\'' } else { '"' };
        let replacement = if needs_quotes { format!("{quote}{path}{quote}") } else { path };
        Pair { display: name, replacement }
    };
    (start, names.into_iter().map(pair).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn completed(typed: &str) -> Vec<String> {
        let (start, pairs) = complete(typed, |parent| match parent {
            "/" => vec!["apps".into(), "api".into(), "a\x1b[2J".into(), "my node".into()],
            "/apps" | "/my node" => vec!["web".into()],
            _ => vec![],
        });
        pairs.iter().map(|pair| [&typed[..start], &pair.replacement].concat()).collect()
    }

    #[test]
    fn the_first_word_is_a_command() {
        assert_eq!(completed("dele"), ["delete ", "deleteall "]);
        assert_eq!(completed("help tr"), ["help tree "]);
        assert!(completed("set /apps dele").is_empty());
    }

    #[test]
    fn a_path_is_completed_one_level_at_a_time() {
        assert_eq!(completed("get -s /a"), ["get -s /api", "get -s /apps"]);
        assert_eq!(completed("ls /apps/"), ["ls /apps/web"]);
    }

    #[test]
    fn a_path_with_a_space_is_quoted() {
        assert_eq!(completed("ls /m"), [r#"ls "/my node""#]);
        assert_eq!(completed(r#"ls "/my node/w"#), [r#"ls "/my node/web""#]);
    }

    #[test]
    fn passwords_are_not_saved() {
        assert!(is_worth_keeping("ls /"));
        assert!(!is_worth_keeping("addauth digest me:secret"));
        assert!(!is_worth_keeping(" set /a secret"));
    }
}
