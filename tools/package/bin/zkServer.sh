#!/usr/bin/env bash
# Starts, stops and asks a Zabra server, with the verbs and the output of ZooKeeper's script.
# No `set -eu` here: the operator's environment files are written for a shell without them.

ZOOBINDIR=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
# shellcheck source=tools/package/bin/zkEnv.sh
source "$ZOOBINDIR/zkEnv.sh"

# After this long, a server that is still loading its data counts as started.
START_SECONDS=30
STOP_SECONDS=60

verb=$1
case $2 in
'') ;;
*/*) ZOOCFG=$2 ;;
*) ZOOCFG=$ZOOCFGDIR/$2 ;;
esac
log=$ZOO_LOG_DIR/${ZOO_LOG_FILE:-zookeeper-${USER:-$(id -un)}-server-$HOSTNAME.out}
read -ra options <<<"$ZABRA_OPTS"
server=("$ZABRA_BIN" serve "${options[@]}" "$ZOOCFG")

fail() {
    echo "$*"
    exit 1
}

find_pid_file() {
    [[ -n $ZOOPIDFILE ]] && return
    read_directories && ZOOPIDFILE=${directories[0]}/zookeeper_server.pid
}

# A pid file outlives a reboot, after which its number may be any program's. ZooKeeper counts as a
# server too, so that this script can stop it and does not start beside it.
is_server() {
    [[ $1 =~ ^[0-9]+$ ]] && tr '\0' ' ' 2>/dev/null <"/proc/$1/cmdline" |
        grep -qE 'zabra serve |org\.apache\.zookeeper\.server\.[A-Za-z.]*Main'
}

check_directories() {
    [[ -n $ZOO_DATADIR_AUTOCREATE_DISABLE ]] || return 0
    read_directories || exit 1
    for dir in "${directories[@]}"; do
        is_initialized "$dir" ||
            fail "ZooKeeper data directory is missing at $dir: fix the path, or run zkServer-initialize.sh"
    done
}

start() {
    check_directories
    printf 'Starting zookeeper ... '
    find_pid_file || fail FAILED TO START
    local pid earlier
    pid=$(cat "$ZOOPIDFILE" 2>/dev/null)
    if is_server "$pid"; then fail "already running as process $pid."; fi
    { mkdir -p "$ZOO_LOG_DIR" && : >>"$log"; } || fail FAILED TO START: set ZOO_LOG_DIR to a place for the log
    { mkdir -p "$(dirname "$ZOOPIDFILE")" && : >"$ZOOPIDFILE"; } || fail FAILED TO WRITE PID
    earlier=$(wc -c <"$log")

    # The server writes a line once it listens. If it ends first, the pipe closes without one.
    {
        nohup "${server[@]}" --announce 2>>"$log" </dev/null &
        printf %s $! >"$ZOOPIDFILE"
    } | read -rt "$START_SECONDS"
    if (($? == 1)); then
        rm -f "$ZOOPIDFILE"
        echo FAILED TO START
        tail -c "+$((earlier + 1))" "$log" | tail -n 20 >&2
        exit 1
    fi
    echo STARTED
}

start_foreground() {
    check_directories
    # Only the audit log goes there, and the server says so if it cannot write that.
    mkdir -p "$ZOO_LOG_DIR" 2>/dev/null
    [[ -n $ZOO_NOEXEC ]] || exec "${server[@]}"
    "${server[@]}"
}

stop() {
    printf 'Stopping zookeeper ... '
    find_pid_file || fail FAILED TO STOP
    if [[ ! -f $ZOOPIDFILE ]]; then
        echo "no zookeeper to stop (could not find file $ZOOPIDFILE)"
        return
    fi
    local pid deadline=$((SECONDS + STOP_SECONDS))
    pid=$(cat "$ZOOPIDFILE") || fail FAILED TO STOP
    if is_server "$pid"; then kill "$pid" || fail FAILED TO STOP; fi
    while is_server "$pid"; do
        ((SECONDS < deadline)) || fail "FAILED TO STOP: process $pid is still running"
        sleep 0.05
    done
    rm -f "$ZOOPIDFILE"
    echo STOPPED
}

echo "Using config: $ZOOCFG" >&2
case $verb in
start) start ;;
start-foreground) start_foreground ;;
stop) stop ;;
restart) stop && start ;;
status) exec "$ZABRA_BIN" script status "$ZOOCFG" ;;
version) echo "$("$ZABRA_BIN" --version), which stands in for Apache ZooKeeper, version 3.9" ;;
# Through this script, since spelling out the flags of java.env would print its passwords.
print-cmd)
    printf '%q --config %q start-foreground %q >> %q 2>&1 < /dev/null\n' \
        "$ZOOBINDIR/zkServer.sh" "$ZOOCFGDIR" "$(realpath -ms "$ZOOCFG")" "$log"
    ;;
*)
    echo "Usage: $0 [--config DIR] start|start-foreground|stop|restart|status|version|print-cmd [FILE]" >&2
    exit 2
    ;;
esac
