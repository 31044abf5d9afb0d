//! Commands from a pipe or a file.

use std::io::{self, BufRead, Write};

use crate::failure::{Failure, Outcome};
use crate::shell::{PROMPT_PATIENCE, Shell};

pub fn follow(shell: &mut Shell) -> Outcome {
    shell.console.out("Welcome to ZooKeeper!");
    shell.console.flush();
    // The first command that needs the server reports its absence.
    _ = shell.client.try_to_connect(PROMPT_PATIENCE);
    shell.console.show_live_events(|text| _ = io::stdout().write_all(text.as_bytes()));
    let mut lines = io::stdin().lock().split(b'\n');
    while !shell.finished {
        // zkCli prompts a pipe too, and scripts find their answers by it.
        shell.console.print(&shell.prompt());
        let Some(line) = shell.console.await_input(|| lines.next()) else {
            shell.console.out("");
            break;
        };
        let line = line.map_err(|error| Failure::new(format!("Cannot read the input: {error}")))?;
        shell.run_line(String::from_utf8_lossy(&line).trim_end_matches('\r'));
    }
    Ok(())
}
