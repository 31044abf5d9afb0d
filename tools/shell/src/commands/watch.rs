//! The commands that only concern watches.

use super::Call;
use crate::client::{Selection, check_path};
use crate::failure::{Failure, Outcome};
use crate::shell::Shell;

pub fn add(shell: &mut Shell, call: &Call) -> Outcome {
    let recursive = match call.value("m").map(str::to_uppercase).as_deref() {
        _ if call.operands.len() > 1 => return Err(call.misuse()),
        None | Some("PERSISTENT_RECURSIVE") => true,
        Some("PERSISTENT") => false,
        Some(_) => return Err(call.misuse()),
    };
    check_path(call.path()).map_err(|error| Failure::fatal(error.to_string()))?;
    Ok(shell.client.add_watch(call.path(), recursive)?)
}

pub fn remove(shell: &mut Shell, call: &Call) -> Outcome {
    let by_flag = [
        ("c", Selection::Children),
        ("d", Selection::Data),
        ("p", Selection::Persistent),
        ("r", Selection::Recursive),
    ];
    let chosen = by_flag.into_iter().find(|(flag, _)| call.has(flag));
    let selection = chosen.map_or(Selection::Any, |(_, selection)| selection);
    Ok(shell.client.remove_watches(call.path(), selection, call.has("l"))?)
}

pub fn print(shell: &mut Shell, call: &Call) -> Outcome {
    match call.operand(0) {
        Some(setting) => shell.console.print_events(setting == "on"),
        None if shell.console.prints_events() => shell.console.out("printwatches is on"),
        None => shell.console.out("printwatches is off"),
    }
    shell.note_if_disconnected()
}
