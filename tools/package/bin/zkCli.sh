#!/usr/bin/env bash
# Zabra's shell, under the name of ZooKeeper's.

ZOOBINDIR=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
# shellcheck source=tools/package/bin/zkEnv.sh
source "$ZOOBINDIR/zkEnv.sh"
exec "$ZABRA_BIN" cli "$@"
