//! What a comparison needs of this machine: programs, CPUs and a place on disk.

use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use rustix::thread::{CpuSet, sched_setaffinity};
use tempfile::TempDir;
use zabra_tls::Endpoint;
use zabra_tls::testing::{Authority, LOOPBACK, Stores};

use super::{Options, Product, cpus, jars, process};
use crate::workload::Group;

const TMPFS: rustix::fs::FsWord = 0x0102_1994;

pub struct Lab<'a> {
    pub options: &'a Options,
    /// Holds all data, and is removed at the end.
    pub directory: TempDir,
    pub zabra: PathBuf,
    pub classpath: String,
    /// The library that delays stock's flushes.
    pub flush_shim: Option<PathBuf>,
    /// For servers and clients alike.
    pub stores: Stores,
    pub tls: &'static Endpoint,
    /// In the order that a lone server gets them.
    pub cpus: Vec<usize>,
}

impl<'a> Lab<'a> {
    pub fn new(options: &'a Options) -> Result<Lab<'a>> {
        let zabra = match &options.zabra {
            Some(path) => path::absolute(path)?,
            None => env::current_exe()?.with_file_name("zabra"),
        };
        ensure!(
            zabra.is_file() || !options.products().contains(&Product::Zabra),
            "there is no {}: run `cargo build --release`, or give --zabra PATH",
            zabra.display()
        );
        let parent = options.dir.as_ref().map_or_else(cache, |dir| Ok(path::absolute(dir)?))?;
        let directory = TempDir::with_prefix_in("zabra-bench-", &parent)
            .with_context(|| format!("cannot write in {}", parent.display()))?;
        if rustix::fs::statfs(&parent)?.f_type == TMPFS {
            eprintln!("{} is in memory, where flushes cost nothing; see --dir", parent.display());
        }
        let (mut classpath, mut flush_shim) = (String::new(), None);
        if options.only != Some(Product::Zabra) {
            process::run(Command::new("java").arg("-version")).context(
                "stock ZooKeeper needs Java: install a JDK (on Debian, default-jdk-headless), \
                 or give --only zabra",
            )?;
            classpath = match &options.stock {
                Some(installation) => jars::classpath(installation)?,
                None => jars::classpath(&jars::fetch(&cache()?)?)?,
            };
            let shim = |delay| compile_flush_shim(directory.path(), delay);
            flush_shim = options.flush_delay.map(shim).transpose()?;
        }
        let cpus = cpus::in_order(directory.path())?;
        if cpus.len() < 2 {
            eprintln!("with a single CPU, the generator takes its time from the server");
        }
        let stores = Authority::new(directory.path(), "bench").issue("localhost", LOOPBACK);
        let tls = Box::leak(Endpoint::client(&stores.settings())?.into());
        Ok(Lab { options, directory, zabra, classpath, flush_shim, stores, tls, cpus })
    }

    /// Moves the generator to its CPUs for `group`, and returns those of the servers. A lone server
    /// gets `count`, and the generator one for each of its threads, from the others while they
    /// last. An ensemble shares all of them with the generator.
    pub fn divide_cpus(&self, group: Group, count: usize) -> Result<CpuSet> {
        let (mut servers, mut generator) = (&self.cpus[..], &self.cpus[..]);
        if group.members() == 1 {
            ensure!(count <= self.cpus.len(), "this machine does not have {count} CPUs");
            servers = &servers[..count];
            generator = &generator[generator.len().saturating_sub(self.options.threads as usize)..];
        }
        sched_setaffinity(None, &cpus::set_of(generator))?;
        Ok(cpus::set_of(servers))
    }

    /// The name of the jar that holds stock's server, if stock takes part.
    pub fn stock_jar(&self) -> String {
        let directories = self.classpath.split(':').filter_map(|entry| entry.strip_suffix("/*"));
        let files = directories.flat_map(fs::read_dir).flatten().flatten();
        let mut names = files.map(|file| file.file_name().to_string_lossy().into_owned());
        names.find(|name| name.starts_with("zookeeper-3")).unwrap_or_default()
    }
}

fn cache() -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let base = base.or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = base.context("set HOME or XDG_CACHE_HOME")?.join("zabra-bench");
    fs::create_dir_all(&cache).with_context(|| format!("cannot create {}", cache.display()))?;
    Ok(cache)
}

fn compile_flush_shim(directory: &Path, delay: Duration) -> Result<PathBuf> {
    let (source, library) = (directory.join("flush_delay.c"), directory.join("flush_delay.so"));
    fs::write(&source, include_str!("flush_delay.c"))?;
    let mut cc = Command::new("cc");
    cc.args(["-O2", "-shared", "-fPIC", &format!("-DDELAY_US={}", delay.as_micros()), "-o"]);
    process::run(cc.arg(&library).arg(source)).context("--flush-delay needs a C compiler")?;
    Ok(library)
}
