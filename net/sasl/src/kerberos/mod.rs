//! Kerberos, through SASL's GSSAPI mechanism (RFC 4752) and the system's library.

mod credentials;
mod exchange;
#[allow(unsafe_code)]
mod gssapi;

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

use crate::SetupError;
pub use credentials::{Service, User};
pub use exchange::{Accepting, Initiating, Progress};

/// Makes Kerberos read `file`, as `java.security.krb5.conf` asks.
///
/// The library learns of its configuration only from `KRB5_CONFIG`, and a process with threads
/// cannot safely change its environment. So unless that is right already, this starts the program
/// over, in the same process and with the same arguments. Call it before anything with an effect.
pub fn restart_with_krb5_conf(file: &Path) -> Result<(), SetupError> {
    let restart = || -> io::Result<()> {
        fs::File::open(file)?;
        if env::var_os("KRB5_CONFIG").is_some_and(|current| current == file.as_os_str()) {
            return Ok(());
        }
        let mut arguments = env::args_os();
        let mut command = Command::new(env::current_exe()?);
        command.arg0(arguments.next().unwrap_or_default()).args(arguments);
        Err(command.env("KRB5_CONFIG", file).exec())
    };
    restart().map_err(|error| SetupError::Krb5Conf { file: file.into(), error })
}
