// Package faults holds tests that treat the built maprun as a user's machine
// might: full disks, damaged files, outages, unruly workers and input past each
// limit. They also open state of every released format, and run the examples.
package faults
