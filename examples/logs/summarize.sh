#!/bin/sh
# Usage: summarize.sh BUCKET KEY
# Prints one JSON object about an access log in the Common Log Format.
set -eu

if [ -n "${BUCKETS:-}" ]; then
	log=$BUCKETS/$1/$2
else
	log=$(mktemp)
	trap 'rm -f "$log"' EXIT
	aws s3 cp --only-show-errors "s3://$1/$2" "$log"
fi

awk '
NF < 10 || $9 !~ /^[1-5][0-9][0-9]$/ { bad = NR; exit }
!seen[$1]++ { visitors++ }
$9 >= 500 { errors++ }
{ bytes += $10 }
END {
	if (bad) {
		printf "{\"errorType\":\"BadLog\",\"errorMessage\":\"line %d is not a request\"}\n", bad
		exit 1
	}
	printf "{\"requests\":%d,\"visitors\":%d,\"serverErrors\":%d,\"bytes\":%.0f}\n", NR, visitors, errors, bytes
}' <"$log"
