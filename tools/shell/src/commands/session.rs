//! The commands about the shell and its session.

use super::Call;
use crate::failure::{Failure, Outcome};
use crate::shell::Shell;
use crate::words;

pub fn connect(shell: &mut Shell, call: &Call) -> Outcome {
    shell.connect(call.operand(0).unwrap_or(&shell.options.server).into())
}

pub fn close(shell: &mut Shell, _: &Call) -> Outcome {
    shell.client.close();
    Ok(())
}

pub fn quit(shell: &mut Shell, call: &Call) -> Outcome {
    shell.finished = true;
    close(shell, call)
}

pub fn history(shell: &mut Shell, _: &Call) -> Outcome {
    if shell.history.is_empty() {
        // A command given on the command line is not recorded.
        shell.console.out("0 - null");
    }
    let older = shell.history.len().saturating_sub(11);
    for (number, line) in shell.history.iter().enumerate().skip(older) {
        shell.console.out(format!("{number} - {line}"));
    }
    shell.note_if_disconnected()
}

/// As in zkCli, it succeeds even if the command that it repeats does not.
pub fn redo(shell: &mut Shell, call: &Call) -> Outcome {
    let Some(number) = call.operand(0) else { return shell.note_if_disconnected() };
    let not_a_number =
        |_| Failure::fatal(format!("redo takes a command's number, not \"{number}\""));
    let index = usize::try_from(number.parse::<i32>().map_err(not_a_number)?).ok();
    let found = shell
        .history
        .split_last_mut()
        .and_then(|(this, earlier)| Some((this, earlier.get(index?)?)));
    let (this, line) = found.ok_or_else(|| Failure::new("Command index out of range"))?;
    let words = words::split(line);
    if words.first().is_some_and(|name| name == "redo") {
        return Err(Failure::new("No redoing redos"));
    }
    this.clone_from(line);
    shell.run(&words);
    shell.note_if_disconnected()
}

pub fn version(shell: &mut Shell, call: &Call) -> Outcome {
    if !call.operands.is_empty() {
        return Err(call.misuse());
    }
    shell.console.out(concat!("ZooKeeper CLI version: 3.9.5-zabra-", env!("CARGO_PKG_VERSION")));
    Ok(())
}

pub fn help(shell: &mut Shell, call: &Call) -> Outcome {
    let text = match call.operand(0) {
        None => super::overview() + "\n\"help COMMAND\" shows a command's flags.",
        Some(name) => {
            let command = super::find(name).ok_or_else(|| shell.not_found(name))?;
            format!("{}\n{}", command.usage().trim_end(), command.summary)
        }
    };
    shell.console.out(text);
    Ok(())
}
