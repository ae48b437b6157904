// Package acceptance holds only tests: one for each rule in docs/redrive.md and
// docs/resume.md, through the API or the command line, on a real engine.
package acceptance
