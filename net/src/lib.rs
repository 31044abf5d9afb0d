//! The server: threads, sockets and files around the logic of `zabra-engine` and `zabra-zab`.
//!
//! Hot threads never block. Each sleeps in its own [`reactor`], and runs the [`pipeline`], some
//! [`clients`], or both. Whatever can block has a thread of its own, and reaches them by [`mail`].

mod background;
mod clients;
mod clock;
mod cores;
mod directories;
mod error;
mod files;
mod lane;
mod listen;
mod logins;
mod mail;
mod monitor;
mod peers;
mod pipeline;
mod polling;
mod port;
mod reactor;
mod recover;
mod retry;
mod server;
mod settings;
mod takeover;

pub use clock::random;
pub use directories::make as make_directory;
pub use error::ServeError;
pub use files::Files;
pub use logins::acceptor as login_acceptor;
pub use server::serve;
pub use takeover::options as takeover_options;
