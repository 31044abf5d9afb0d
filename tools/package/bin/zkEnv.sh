#!/usr/bin/env bash
# Sourced by the other scripts, after they have set ZOOBINDIR. Takes `--config DIR` off their
# arguments, finds the binary and the configuration, and reads the operator's environment files.

ZOOKEEPER_PREFIX=$(dirname "$ZOOBINDIR")
ZABRA_BIN=$ZOOBINDIR/zabra

if [[ $# -gt 1 && $1 == --config ]]; then
    ZOOCFGDIR=$2
    shift 2
fi
: "${ZOOCFGDIR:=$ZOOKEEPER_PREFIX/conf}"

for file in "$ZOOCFGDIR/zookeeper-env.sh" "$ZOOCFGDIR/java.env"; do
    # shellcheck source=/dev/null
    if [[ -f $file ]]; then source "$file"; fi
done

: "${ZOOCFG:=zoo.cfg}" "${ZOO_LOG_DIR:=$ZOOKEEPER_PREFIX/logs}"
[[ $ZOOCFG == /* ]] || ZOOCFG=$ZOOCFGDIR/$ZOOCFG
# Those files need not export what they set, and the binary reads these.
export JVMFLAGS SERVER_JVMFLAGS CLIENT_JVMFLAGS ZOO_LOG_DIR ZOO_DATADIR_AUTOCREATE_DISABLE

# Sets the array `directories` to dataDir and dataLogDir.
read_directories() {
    local lines
    lines=$("$ZABRA_BIN" script directories "$ZOOCFG") || return
    # shellcheck disable=SC2034 # The caller reads it.
    mapfile -t directories <<<"$lines"
}

# Whether ZooKeeper or Zabra has its folder in this directory.
is_initialized() {
    [[ -d $1/zabra || -d $1/version-2 ]]
}
