# shellcheck shell=bash
# Source this file to put everything that `install` installs on the PATH.
export LAKE_INTEROP_CACHE=${LAKE_INTEROP_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/lake-interop}
PATH=$LAKE_INTEROP_CACHE/programs/bin:$LAKE_INTEROP_CACHE/kcat/bin:$PATH
export PATH=$LAKE_INTEROP_CACHE/python/bin:$LAKE_INTEROP_CACHE/kafka/bin:$PATH
