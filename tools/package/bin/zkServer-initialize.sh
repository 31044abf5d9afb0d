#!/usr/bin/env bash
# Makes a server's data directories, and marks it as one that may found an ensemble.

ZOOBINDIR=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
# shellcheck source=tools/package/bin/zkEnv.sh
source "$ZOOBINDIR/zkEnv.sh"
set -e

fail() {
    echo "$*" >&2
    exit 1
}

usage() {
    fail "Usage: $0 [--configfile=FILE] [--myid=N] [--force]
--force DELETES the data that is there, ZooKeeper's as well as Zabra's."
}

myid='' force=''
while (($#)); do
    case $1 in
    --configfile=?*) ZOOCFG=${1#*=} ;;
    --myid=?*) myid=${1#*=} ;;
    --configfile) ZOOCFG=${2:?needs a value} && shift ;;
    --myid) myid=${2:?needs a value} && shift ;;
    --force) force=yes ;;
    *) usage ;;
    esac
    shift
done
[[ $myid =~ ^[0-9]*$ ]] || fail "--myid=$myid: expected the N of this member's server.N line"

read_directories || exit 1
for dir in "${directories[@]}"; do
    is_initialized "$dir" || continue
    [[ -n $force ]] || fail "ZooKeeper data directory already exists at $dir (--force deletes its data)"
    [[ ! -d $dir/zabra ]] || flock --nonblock "$dir/zabra" true || fail "A server is running in $dir: stop it first"
done
for dir in "${directories[@]}"; do
    rm -rf "$dir/zabra" "$dir/version-2"
    mkdir -p "$dir"
    mkdir -m 750 "$dir/zabra"
done

rm -f "${directories[0]}/myid"
if [[ -n $myid ]]; then
    echo "$myid" >"${directories[0]}/myid"
    echo "Using myid of $myid"
else
    echo "No myid provided: a member of an ensemble needs one in ${directories[0]}/myid"
fi
touch "${directories[0]}/initialize"
