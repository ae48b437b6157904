//go:build !race

package itemreader_test

const raceDetector = false
