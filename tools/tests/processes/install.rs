//! The tarball and its scripts, unpacked outside the checkout and run by a user who is not root.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::net::UnixDatagram;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use rustix::process::{Pid, Signal, geteuid, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use zabra_tls::testing::{Authority, LOOPBACK};

use crate::harness::*;

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const NOBODY: u32 = 65534;

static TARBALL: LazyLock<String> = LazyLock::new(|| {
    let mut build = Command::new(format!("{REPOSITORY}/tools/package/build"));
    build.args(["tarball", "--out", env!("CARGO_TARGET_TMPDIR")]).env("ZABRA", ZABRA);
    let built = build.output().unwrap();
    assert!(built.status.success(), "{built:?}");
    String::from_utf8(built.stdout).unwrap().trim().into()
});

/// An unpacked tarball. Dropping it ends the servers that its scripts have started.
struct Home {
    dir: TempDir,
    ports: Ports,
}

impl Home {
    fn unpack() -> Home {
        let home = Home { dir: tempfile::tempdir().unwrap(), ports: Ports::reserve() };
        if geteuid().is_root() {
            chown(&home.dir, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let mut tar = home.shell("tar --extract --gzip --strip-components 1");
        assert!(tar.stdin(fs::File::open(&*TARBALL).unwrap()).status().unwrap().success());
        home
    }

    /// With `conf/zoo.cfg` made from the sample, and moved to a port and a directory of its own.
    fn with_sample() -> Home {
        let home = Home::unpack();
        home.ok("cp conf/zoo_sample.cfg conf/zoo.cfg");
        home.ok("sed -i \"s|=2181|=$PORT|; s|=/tmp/zookeeper|=$PWD/data|\" conf/zoo.cfg");
        home.ok("echo admin.serverPort=0 >> conf/zoo.cfg");
        home
    }

    fn port(&self, index: u16) -> u16 {
        self.ports.address(index).port()
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.dir.path().join(relative)
    }

    /// `$PORT` is the first of the ports.
    fn shell(&self, line: &str) -> Command {
        let mut command = Command::new("/bin/bash");
        command.args(["-c", line]).current_dir(&self.dir).stdin(Stdio::null()).env_clear();
        command.env("PATH", "/usr/bin:/bin").env("PORT", self.port(0).to_string());
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// The exit code, standard output and standard error.
    fn run(&self, line: &str) -> (i32, String, String) {
        let ended = self.shell(line).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (ended.status.code().unwrap_or(-1), text(ended.stdout), text(ended.stderr))
    }

    #[track_caller]
    fn ok(&self, line: &str) -> String {
        let (code, output, errors) = self.run(line);
        assert_eq!(code, 0, "{line}:\n{output}{errors}");
        output
    }

    #[track_caller]
    fn fails(&self, line: &str, parts: &[&str]) {
        let (code, output, errors) = self.run(line);
        assert_mentions(&(output + &errors), parts);
        assert_eq!(code, 1, "{line}");
    }

    /// Waits until the server of that configuration serves.
    fn mode(&self, config: &str) -> String {
        wait_for("a mode", || {
            let (_, output, _) = self.run(&format!("bin/zkServer.sh status {config}"));
            Some(output.split_once("Mode: ")?.1.trim().into())
        })
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        self.run("for file in conf/zoo*.cfg; do bin/zkServer.sh stop $file; done");
        if std::thread::panicking() {
            eprintln!("--- the servers logged:\n{}", self.run("cat logs/*").1);
        }
    }
}

#[test]
fn the_tutorial_for_one_server_works() {
    let home = Home::with_sample();
    let (code, output, errors) = home.run("bin/zkServer.sh start");
    assert_eq!((code, output.as_str()), (0, "Starting zookeeper ... STARTED\n"), "{errors}");
    assert_eq!(errors, format!("Using config: {}\n", home.path("conf/zoo.cfg").display()));
    let pid = home.ok("cat data/zookeeper_server.pid");
    assert_ne!(home.ok(&format!("stat -c %u /proc/{pid}")), "0\n");
    home.fails("bin/zkServer.sh start", &[&format!("already running as process {pid}.")]);

    home.mode("");
    let found = format!("Client port found: {}. Client address: localhost.", home.port(0));
    let expected = format!("{found} Client SSL: false.\nMode: standalone\n");
    assert_eq!(home.ok("bin/zkServer.sh status"), expected);
    home.ok("echo 'create /zk_test my_data' | bin/zkCli.sh -server 127.0.0.1:$PORT");

    let restarted = "Stopping zookeeper ... STOPPED\nStarting zookeeper ... STARTED\n";
    assert_eq!(home.ok("cd bin && ./zkServer.sh restart"), restarted);
    assert_mentions(&home.ok("bin/zkCli.sh -server 127.0.0.1:$PORT get /zk_test"), &["my_data"]);
    assert_mentions(&home.ok("cat logs/zookeeper-*-server-*.out"), &["serving clients on"]);

    assert_eq!(home.ok("bin/zkServer.sh stop"), "Stopping zookeeper ... STOPPED\n");
    home.fails("bin/zkServer.sh status", &[&found, "It is probably not running."]);
    assert_mentions(&home.ok("bin/zkServer.sh stop"), &["no zookeeper to stop"]);
}

#[test]
fn the_tutorial_for_three_on_one_host_works() {
    let home = Home::unpack();
    let line = |n: u16| format!("server.{n}=localhost:{}:{}\n", home.port(3 + n), home.port(6 + n));
    let common = String::from("tickTime=2000\ninitLimit=5\nsyncLimit=2\nadmin.serverPort=0\n");
    let common = common + &[1, 2, 3].map(line).concat();
    for n in 1..=3 {
        let own = format!("dataDir=$PWD/data{n}\nclientPort={}", home.port(n));
        home.ok(&format!("echo \"{common}{own}\" > conf/zoo{n}.cfg"));
        home.ok(&format!("mkdir data{n} && echo {n} > data{n}/myid"));
    }
    // Tutorials name the file in each of these ways.
    let configs = ["zoo1.cfg", "conf/zoo2.cfg", "$PWD/conf/zoo3.cfg"];
    for config in configs {
        assert_mentions(&home.ok(&format!("bin/zkServer.sh start {config}")), &["STARTED"]);
    }
    let mut modes = configs.map(|config| home.mode(config));
    let leader = modes.iter().position(|mode| mode == "leader").unwrap();
    modes.sort();
    assert_eq!(modes, ["follower", "follower", "leader"]);

    let cli = |member: usize, command: &str| {
        let port = home.port(member as u16 % 3 + 1);
        home.ok(&format!("bin/zkCli.sh -server localhost:{port} {command}"))
    };
    cli(leader, "create /shared everywhere");
    home.ok(&format!("bin/zkServer.sh stop {}", configs[leader]));
    cli(leader + 1, "sync /");
    assert_mentions(&cli(leader + 1, "get /shared"), &["everywhere"]);
}

#[test]
fn the_scripts_follow_the_environment_and_its_files() {
    let home = Home::with_sample();
    home.ok("cp -r conf etc && ln -s bin/zkServer.sh linked");
    home.ok("echo 'SERVER_JVMFLAGS=\"-Xmx1g -Dzookeeper.4lw.commands.whitelist=ruok $UNSET \
             -Dzookeeper.ssl.keyStore.password=hunter2\"' > etc/java.env");
    home.ok("echo 'ZOO_LOG_DIR=out ZOO_LOG_FILE=log ZABRA_OPTS=\"--log-format json\"' \
             > etc/zookeeper-env.sh");
    home.ok("./linked --config etc start");
    let mut wire = Wire::open(home.ports.address(0)).unwrap();
    wire.write(b"ruok").unwrap();
    assert_eq!(wire.read_to_end().unwrap(), b"imok");
    let command = home.ok("ZOOCFGDIR=etc bin/zkServer.sh print-cmd");
    home.ok("ZOOCFGDIR=etc bin/zkServer.sh stop");

    let log = home.ok("cat out/log");
    let levels =
        log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["level"].take());
    assert!(levels.collect::<Vec<_>>().contains(&json!("INFO")));
    assert_mentions(&command, &["--config etc start-foreground", "out/log"]);
    assert!(!(log + &command).contains("hunter2"));
    assert_mentions(&home.ok("bin/zkServer.sh version"), &[env!("CARGO_PKG_VERSION"), "3.9"]);
}

#[test]
fn status_asks_over_tls_if_there_is_no_other_port() {
    let home = Home::with_sample();
    let stores = Authority::new(home.dir.path(), "ca").issue("both", LOOPBACK);
    let lines = stores.lines("ssl.");
    home.ok(&format!(
        "sed -i s/^clientPort/secureClientPort/ conf/zoo.cfg; echo '{lines}' >> conf/zoo.cfg"
    ));
    home.ok("bin/zkServer.sh start");
    home.fails("bin/zkServer.sh status", &["Client SSL: true.", "CLIENT_JVMFLAGS"]);
    let flags = stores.lines("-Dzookeeper.ssl.");
    home.ok(&format!("echo \"CLIENT_JVMFLAGS='{flags}'\" > conf/java.env"));
    assert_eq!(home.mode(""), "standalone");
}

#[test]
fn a_failed_start_says_why_and_a_stale_pid_file_harms_nobody() {
    let home = Home::with_sample();
    home.fails("bin/zkServer.sh start none.cfg", &["FAILED TO START", "none.cfg: cannot be read"]);
    home.ok("echo 'tickTime=5)' >> conf/zoo.cfg");
    home.fails("bin/zkServer.sh start", &["FAILED TO START", "tickTime=5)"]);
    assert!(!home.path("data/zookeeper_server.pid").exists());
    assert_eq!(home.run("bin/zkServer.sh start-foreground").0, 2);
    assert_eq!(home.run("ZOO_NOEXEC=1 bin/zkServer.sh start-foreground").0, 2);

    let stop_itself = "echo $$ > stale; ZOOPIDFILE=stale bin/zkServer.sh stop; echo survived";
    assert_mentions(&home.ok(stop_itself), &["STOPPED", "survived"]);
}

#[test]
fn initializing_deletes_data_only_when_forced() {
    let home = Home::with_sample();
    let start = "ZOO_DATADIR_AUTOCREATE_DISABLE=1 bin/zkServer.sh start";
    home.fails(start, &["data directory is missing"]);
    home.ok("bin/zkServer-initialize.sh --myid=7");
    assert_eq!(home.ok("cat data/myid data/initialize"), "7\n");
    home.ok(start);
    home.ok("bin/zkCli.sh -server 127.0.0.1:$PORT create /old");
    home.fails("bin/zkServer-initialize.sh --force", &["A server is running"]);
    home.ok("bin/zkServer.sh stop");
    home.fails("bin/zkServer-initialize.sh", &["already exists"]);
    home.ok("bin/zkServer-initialize.sh --configfile conf/zoo.cfg --force");
    home.ok(start);
    home.fails("bin/zkCli.sh -server 127.0.0.1:$PORT get /old", &["Node does not exist"]);
}

#[test]
fn systemd_hears_when_the_ports_are_open_and_signals_the_server_itself() {
    let home = Home::with_sample();
    let systemd = UnixDatagram::bind(home.path("notify")).unwrap();
    fs::set_permissions(home.path("notify"), fs::Permissions::from_mode(0o666)).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut unit = home.shell("exec bin/zkServer.sh start-foreground 2> log");
    let mut unit = unit.env("NOTIFY_SOCKET", home.path("notify")).spawn().unwrap();
    // So that a failure here leaves no server behind.
    home.ok(&format!("mkdir -p data && echo {} > data/zookeeper_server.pid", unit.id()));

    let mut message = [0; 64];
    let length = systemd.recv(&mut message).unwrap();
    assert_eq!(message[..length].trim_ascii(), b"READY=1");
    Wire::open(home.ports.address(0)).unwrap();
    kill_process(Pid::from_child(&unit), Signal::TERM).unwrap();
    assert!(unit.wait().unwrap().success());
}

#[test]
fn the_container_profile_lets_the_scripts_and_the_server_run() {
    let home = Home::with_sample();
    let program = container_filter(&home.path("tuning/seccomp.json"));
    // A filter binds the thread that installs it, and that thread's children.
    let confined = || {
        seccompiler::apply_filter(&program).unwrap();
        home.ok("echo snapCount=2 >> conf/zoo.cfg && bin/zkServer.sh start");
        home.ok("printf 'create /%s\\n' a b c d | bin/zkCli.sh -server localhost:$PORT");
        wait_until("a snapshot", || home.run("ls data/zabra/snapshot-*").0 == 0);
        home.ok("bin/zkServer.sh restart");
        assert_mentions(&home.ok("bin/zkCli.sh -server localhost:$PORT ls /"), &["[a, b, c, d,"]);
        home.fails("unshare --user true", &["not implemented"]);
    };
    std::thread::scope(|scope| scope.spawn(confined).join().unwrap());
}

/// Translates a container runtime's profile for seccompiler.
fn container_filter(file: &Path) -> seccompiler::BpfProgram {
    let profile: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    let compile = |rules: &[Value]| {
        let refusal = json!({"errno": profile["defaultErrnoRet"]});
        let filter = json!({"mismatch_action": refusal, "match_action": "allow", "filter": rules});
        let arch = std::env::consts::ARCH.try_into().unwrap();
        seccompiler::compile_from_json(json!({"all": filter}).to_string().as_bytes(), arch)
    };
    let condition = |arg: &Value| match arg["op"].as_str().unwrap() {
        "SCMP_CMP_NE" => {
            json!({"index": arg["index"], "type": "dword", "op": "ne", "val": arg["value"]})
        }
        "SCMP_CMP_MASKED_EQ" => {
            let op = json!({"masked_eq": arg["value"]});
            json!({"index": arg["index"], "type": "dword", "op": op, "val": arg["valueTwo"]})
        }
        other => panic!("{other} is not translated"),
    };
    let mut rules = Vec::new();
    for group in profile["syscalls"].as_array().unwrap() {
        let args = group["args"].as_array().map(|args| Vec::from_iter(args.iter().map(condition)));
        let names = group["names"].as_array().unwrap();
        rules.extend(names.iter().map(|name| json!({"syscall": name, "args": args})));
    }
    // Runtimes too skip the calls that an architecture lacks.
    rules.retain(|rule| compile(std::slice::from_ref(rule)).is_ok());
    compile(&rules).unwrap().remove("all").unwrap()
}

#[test]
fn bash_completes_commands_and_options() {
    let home = Home::unpack();
    let complete = |words: &str, previous: &str, partial: &str| {
        home.ok(&format!(
            "source share/bash-completion/completions/zabra; COMP_WORDS=({words} {partial}); \
             COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _zabra zabra {partial} {previous}; \
             echo ${{COMPREPLY[@]}}"
        ))
    };
    assert_eq!(complete("zabra", "zabra", "doc"), "doctor\n");
    assert_eq!(complete("zabra serve --log-format", "--log-format", "j"), "json\n");
}
