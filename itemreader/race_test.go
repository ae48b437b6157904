//go:build race

package itemreader_test

// The race detector makes sync.Pool drop what it is given.
const raceDetector = true
