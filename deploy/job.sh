#!/bin/sh
# job.sh NAME SOURCE [map flags] -- COMMAND [ARG...]
#
# Starts a run for workers on port 4222 or, if an earlier container started it,
# runs what has not succeeded yet. MAPRUN_STATE must name a bucket.
set -u
name=$1
shift

maprun status "$name" --watch >/dev/null 2>&1
case $? in
0) echo "$name has already succeeded" >&2 ;;
1) exec maprun redrive "$name" --queue-listen :4222 ;;
*) exec maprun map --name "$name" --queue-listen :4222 "$@" ;;
esac
