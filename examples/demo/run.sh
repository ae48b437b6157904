#!/bin/sh
# Tells the demo's story. "make demo" runs it in a fresh folder that holds the
# data and the worker, with maprun on the PATH.
set -eu
unset MAPRUN_STATE MAPRUN_SERVER

say() { printf '\n# %s\n' "$*"; }
run() { printf '$ %s\n' "$*"; eval "$*"; }

say "Price 200 orders in euros. Two currencies have no exchange rate yet."
run 'maprun map orders.csv --name prices --out results -- ./price rates.csv' || [ $? -eq 1 ]

say "See what failed, and why."
run 'maprun failures prices'

say "Repair the cause, and run only the orders that failed."
run 'cat missing-rates.csv >> rates.csv'
run 'maprun redrive prices'

say "Every order now has one result, in input order."
run 'maprun results prices | head -n 3'
run 'maprun verify prices'
