#!/bin/sh
# Fails a workflow, fixes its definition and resumes it, in a temporary folder.
# It needs maprun on the PATH.
set -eu
unset MAPRUN_STATE MAPRUN_SERVER
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp "$here/maprun.yaml" "$here/report.yaml" "$here/fetch.sh" .

step() { printf '\n# %s\n$ %s\n' "$1" "$2"; eval "$2"; }

step "The fetch works, and then a typo fails the report." 'maprun run report.yaml --name march' || [ $? -eq 1 ]
step "Fix the typo." 'sed -i.old s/totl/total/ report.yaml'
step "See what changed, and where the run would go on." 'maprun resume march --dry-run'
step "Carry on from the failed state." 'maprun resume march'
step "The fetch ran only once." 'cat fetch.log'
step "What is stored adds up." 'maprun verify march'
