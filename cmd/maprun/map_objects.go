package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/maprun/maprun/internal/config"
	"github.com/maprun/maprun/internal/mapdef"
	"github.com/maprun/maprun/internal/task"
	"github.com/maprun/maprun/internal/transfer"
)

// objectFlags are the flags of map that fetch an item's object and save its result.
type objectFlags struct {
	pipe  bool
	save  string
	fetch string
}

func (f *objectFlags) add(flags *pflag.FlagSet) {
	flags.BoolVar(&f.pipe, "pipe", false, "give your code the object's bytes, in place of the item")
	flags.StringVar(&f.save, "save", "", "store each result at this s3:// or local `template`, such as 'out/{{@name}}'")
	flags.StringVar(&f.fetch, "fetch", "", "take each item's object from this `template`, such as 's3://photos/{{key}}'")
}

// applyObjects tells the function of its objects, and keeps its results out of the source.
func (a *app) applyObjects(flags *mapFlags, job *mapdef.Job, function *config.Function) error {
	f, s := flags.objects, job.Source
	if function == nil {
		if f != (objectFlags{}) {
			return errors.New("--pipe, --save and --fetch are for your code, and none is given; put a command after --, or give --call")
		}
		return nil
	}
	function.Pipe, function.Save, function.Fetch = f.pipe, f.save, f.fetch
	if s.ListsObjects() {
		function.Source = s.At.String()
	}
	plan, err := transfer.NewPlan(*function, "")
	switch {
	case err != nil:
		return err
	case plan == nil:
		return a.explainListing(s, function)
	case flags.items.batch > 0:
		return errors.New("--pipe, --save and --fetch take one object at a time, so they cannot be used with --batch; leave it off, and raise -j for speed")
	}
	if plan.UsesBuckets() && !flags.pace.chosen {
		overlapTransfers(flags, job, function)
	}
	if f.save == "" || !s.IsListing() || a.strictAWS {
		return nil
	}
	return a.leaveOutSaved(s, plan.Saved(), flags.update.on)
}

// itemsPerProcess is enough to keep a process busy while others wait on a distant bucket.
const itemsPerProcess = 64

// overlapTransfers takes the place of -j, with more items in flight than processes.
func overlapTransfers(flags *mapFlags, job *mapdef.Job, function *config.Function) {
	if function.HTTP != "" {
		return // more items would be more requests at once
	}
	processes := cmp.Or(flags.code.processes, len(function.GPUs), runtime.GOMAXPROCS(0))
	job.Concurrency = min(processes*max(itemsPerProcess, function.Threads), max(processes, roomToGrow))
	function.Processes = processes
}

func (a *app) leaveOutSaved(s *mapdef.Source, saved transfer.Saved, updating bool) error {
	root, err := mapdef.ParseLocation(saved.Root)
	if err != nil {
		return nil //nolint:nilerr // the items choose the bucket, so there is no one place to leave out
	}
	if relative, inside := s.At.Beneath(root, a.buckets); !inside || relative != "." {
		return s.LeaveOut(saved.Root, a.buckets)
	}
	s.ReaderConfig.ExcludeSuffix = saved.Suffix
	if updating && saved.Suffix != "" {
		// A result outlives an input that is gone, and is then known only by its two extensions.
		saved.Pattern = `(?s:.+)\.[^/]+` + regexp.QuoteMeta(saved.Suffix)
	}
	if saved.Pattern != "" {
		s.ReaderConfig.ExcludePattern = "^" + regexp.QuoteMeta(s.Parameters["Prefix"]) + saved.Pattern + "$"
		a.say("Names that fit --save are taken for this job's results, and are left out of its input.")
	}
	return nil
}

// byteFilters are programs that would succeed on a listing's JSON, with a result
// that looks like the one for the object.
var byteFilters = strings.Fields(`md5sum md5 sha1sum sha224sum sha256sum sha384sum sha512sum shasum b2sum b3sum xxhsum cksum sum
	wc base64 gzip pigz bzip2 xz zstd lz4 brotli`)

// explainListing tells a command that asks for no object what it gets instead.
func (a *app) explainListing(s *mapdef.Source, function *config.Function) error {
	if !s.ListsObjects() || !function.RunsOnce() || function.Stdin || task.HasPlaceholders(*function) {
		return nil
	}
	const ways = "For the contents, add --pipe, or pass {{@in}} as an argument"
	if program := filepath.Base(function.Command[0]); slices.Contains(byteFilters, program) {
		return fmt.Errorf("%s would read each file's name and size as a line of JSON, not its contents. %s; if the JSON is what you mean, add --stdin", program, ways)
	}
	// The listing may yet turn out to be a run's results, whose items are not files.
	a.say("The command gets each item as a line of JSON, which for a file is its name and size. %s.", ways)
	return nil
}
