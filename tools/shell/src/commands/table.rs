//! Every command's name, flags and help. A flag that ends in `:` takes a value.

use super::{Call, Command, Needs, acl, ensemble, explore, nodes, quota, session, watch};
use crate::failure::Outcome;
use crate::flags::Known;
use crate::shell::Shell;

/// zkCli's commands, in the order and the words of its usage message.
pub const STOCK: &[Command] = &[
    command(
        "addWatch",
        "[-m mode] path # optional mode is one of [PERSISTENT, PERSISTENT_RECURSIVE] - default is \
         PERSISTENT_RECURSIVE",
        watch::add,
    )
    .takes(&["m:"], 1)
    .does("Watch a node, or all below it, until the watch is removed"),
    command("addauth", "scheme auth", acl::add_auth)
        .takes(&[], 1)
        .does("Add an identity to the session, such as: addauth digest user:password"),
    command("close", "", session::close).does("End the session, and stay in the shell"),
    command("config", "[-c] [-w] [-s]", ensemble::config)
        .takes(&["c", "w", "s"], 0)
        .does("Show the ensemble's members\n-c as a connect string, -w watch, -s with the stat"),
    command("connect", "host:port", session::connect).offline().does("Start a new session"),
    command("create", "[-s] [-e] [-c] [-t ttl] path [data] [acl]", nodes::create)
        .takes(&["s", "e", "c", "t:"], 1)
        .does("Create a node\n-s sequential, -e ephemeral, -c container, -t time to live in ms"),
    command("delete", "[-v version] path", nodes::delete)
        .takes(&["v:"], 1)
        .does("Delete a node that has no children\n-v only if it has this version"),
    command("deleteall", "path [-b batch size]", nodes::delete_all)
        .takes(&["b:"], 1)
        .does("Delete a node and all below it\n-b nodes in each transaction (1000)"),
    command("delquota", "[-n|-b|-N|-B] path", quota::delete)
        .takes(&["n", "b", "N", "B"], 0)
        .does("Remove a quota, or one of its limits\n-n nodes, -b bytes; capitals are hard limits"),
    command("get", "[-s] [-w] [-b] [-x] path", nodes::get)
        .takes(&["s", "w", "b", "x"], 1)
        .explains(
            "\n -b   Output data in base64 format\
             \n -s   Print znode stats additionally\
             \n -w   Watch for changes on the znode\
             \n -x   Output data in hexdump format\n",
        )
        .does("Show a node's data"),
    command("getAcl", "[-s] path", acl::get)
        .takes(&["s"], 1)
        .does("Show a node's access control list\n-s with the stat"),
    command("getAllChildrenNumber", "path", nodes::count_descendants)
        .takes(&[], 1)
        .does("Count all the nodes below a node"),
    command("getEphemerals", "path", nodes::ephemerals)
        .takes(&[], 0)
        .does("List this session's ephemeral nodes, or those that begin with a path"),
    command("history", "", session::history).offline().does("Show the last commands, numbered"),
    command("listquota", "path", quota::list).takes(&[], 1).does("Show a quota and its use"),
    command("ls", "[-s] [-w] [-R] path", nodes::list)
        .takes(&["s", "w", "R", "?"], 0)
        .does("List a node's children\n-s with the stat, -w watch, -R all the paths below"),
    command("printwatches", "on|off", watch::print).offline().does("Show or hide watch events"),
    command("quit", "", session::quit).offline().does("End the session and leave"),
    command(
        "reconfig",
        "[-s] [-v version] [[-file path] | [-members serverID=host:port1:port2;port3[,...]*]] | \
         [-add serverId=host:port1:port2;port3[,...]]* [-remove serverId[,...]*]",
        ensemble::reconfig,
    )
    .takes(&["s", "v:", "file:", "members:", "add:", "remove:"], 0)
    .does("Change the ensemble's members"),
    command("redo", "cmdno", session::redo).offline().does("Run a command from the history again"),
    command("removewatches", "path [-c|-d|-a] [-l]", watch::remove)
        .takes(&["c", "d", "p", "r", "a", "l"], 1)
        .does(
            "Remove this session's watches on a node\n\
             -c child, -d data, -p persistent, -r recursive, -a any, -l even with no server",
        ),
    command("set", "path data [-s] [-v version] [-b]", nodes::set)
        .takes(&["s", "v:", "b"], 2)
        .explains(
            "\n -b         Supply data in base64 format\
             \n -s         Print znode stats additionally\
             \n -v <arg>   Set with an expected version\n",
        )
        .does("Replace a node's data"),
    command("setAcl", "[-s] [-v version] [-R] path acl", acl::set)
        .takes(&["s", "v:", "R"], 2)
        .does(
            "Replace a node's access control list with scheme:id:cdrwa[,...]\n\
         -s show the stat, -v only at this ACL version, -R on all below it too",
        ),
    command("setquota", "-n|-b|-N|-B val path", quota::set)
        .takes(&["n:", "b:", "N:", "B:"], 0)
        .does("Limit a subtree\n-n nodes, -b bytes; capitals are hard limits"),
    command("stat", "[-w] path", nodes::stat)
        .takes(&["w"], 1)
        .does("Show a node's versions, times and sizes\n-w watch, even if it does not exist yet"),
    command("sync", "path", nodes::sync)
        .takes(&[], 1)
        .does("Wait until this server has caught up with the leader"),
    command("version", "", session::version).takes(&[], 0).does("Show the shell's version"),
    command("whoami", "", acl::who_am_i).does("Show the session's identities"),
];

/// What zkCli lacks, or once had.
pub const EXTRAS: &[Command] = &[
    command("du", "[-d depth] [path]", explore::du)
        .takes(&["d:"], 0)
        .does("Count nodes and bytes of data by subtree\n-d levels to show (1)"),
    command(
        "find",
        "[path] [-name pattern] [-data text] [-ephemeral] [-maxdepth depth]",
        explore::find,
    )
    .takes(&["name:", "data:", "ephemeral", "maxdepth:"], 0)
    .does(
        "List the paths that pass every test\n\
             -name with * and ?, -data contains this text, -maxdepth levels to search",
    ),
    command("help", "[command]", session::help).offline().does("List the commands, or explain one"),
    command("ls2", "path [watch]", nodes::list_with_stat)
        .takes(&["w"], 1)
        .does("The older spelling of ls -s"),
    command("rmr", "path", nodes::delete_all).takes(&[], 1).does("The older spelling of deleteall"),
    command("tree", "[-d depth] [path]", explore::tree)
        .takes(&["d:"], 0)
        .does("Draw a subtree\n-d levels to show (all)"),
];

const fn command(
    name: &'static str,
    usage: &'static str,
    run: fn(&mut Shell, &Call) -> Outcome,
) -> Command {
    let needs = Needs::Session;
    Command { name, usage, flags: None, operands: 0, flag_help: "", summary: "", needs, run }
}

impl Command {
    const fn takes(self, flags: Known, operands: usize) -> Command {
        Command { flags: Some(flags), operands, ..self }
    }

    const fn explains(self, flag_help: &'static str) -> Command {
        Command { flag_help, ..self }
    }

    const fn does(self, summary: &'static str) -> Command {
        Command { summary, ..self }
    }

    const fn offline(self) -> Command {
        Command { needs: Needs::Nothing, ..self }
    }
}
