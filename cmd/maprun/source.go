package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/maprun/maprun/internal/asl"
	"github.com/maprun/maprun/internal/readerconfig"
)

const standardInput = "-"

// A location is a local path, or a key or prefix in a bucket.
type location struct {
	bucket string // empty for a local path
	path   string
}

func parseLocation(text string) (location, error) {
	scheme, rest, isURL := strings.Cut(text, "://")
	if !isURL {
		return location{path: text}, nil
	}
	bucket, key, _ := strings.Cut(rest, "/")
	if !strings.EqualFold(scheme, "s3") || bucket == "" {
		return location{}, fmt.Errorf("%s is neither a local path nor s3://BUCKET/KEY", text)
	}
	return location{bucket, key}, nil
}

// onDisk returns the location's absolute path, or "" if it is not on this machine.
func (l location) onDisk(buckets string) string {
	path := l.path
	if l.bucket != "" {
		if buckets == "" {
			return ""
		}
		path = filepath.Join(buckets, l.bucket, filepath.FromSlash(l.path))
	}
	path, _ = filepath.Abs(path) // it fails only where nothing else would work
	return path
}

// beneath returns the path of other relative to the folder or prefix l, which
// is "." if they are the same, and reports whether other lies there at all.
func (l location) beneath(other location, buckets string) (string, bool) {
	if root, path := l.onDisk(buckets), other.onDisk(buckets); root != "" && path != "" {
		relative, err := filepath.Rel(root, path)
		return filepath.ToSlash(relative), err == nil && filepath.IsLocal(relative)
	}
	relative, ok := strings.CutPrefix(strings.TrimRight(other.path, "/")+"/", l.path)
	if relative = strings.TrimSuffix(relative, "/"); relative == "" {
		relative = "."
	}
	return relative, ok && l.bucket == other.bucket
}

// readerFlags are the flags of map that say how to read its source.
type readerFlags struct {
	format, glob, encoding, delimiter string
	headers                           []string
	skipLines                         int
}

// A source is where map's items come from, as an ItemReader says it.
type source struct {
	Resource     string
	ReaderConfig readerconfig.Config `json:",omitzero"`
	Parameters   map[string]string

	at location
	// pipe is a path that can be read only once, such as a shell's <(...). It
	// takes the place of standard input.
	pipe        string
	assumedText bool
}

func newSource(text string, flags readerFlags) (*source, error) {
	at, err := parseLocation(text)
	if err != nil {
		return nil, err
	}
	s := &source{at: at, Resource: readerconfig.ReadFile, Parameters: map[string]string{"Path": text}}
	switch {
	case at.bucket != "" && (at.path == "" || strings.HasSuffix(at.path, "/")):
		s.Resource, s.Parameters = readerconfig.ListObjects, map[string]string{"Bucket": at.bucket, "Prefix": at.path}
	case at.bucket != "":
		s.Resource, s.Parameters = readerconfig.GetObject, map[string]string{"Bucket": at.bucket, "Key": at.path}
	case text != standardInput:
		switch info, err := os.Stat(text); {
		case errors.Is(err, fs.ErrNotExist):
			return nil, fmt.Errorf("there is no file or folder %s; give a local path, s3://BUCKET/KEY, or - for standard input", text)
		case err != nil:
			return nil, err
		case info.IsDir():
			s.Resource = readerconfig.ListFiles
		case !info.Mode().IsRegular():
			s.pipe, s.Parameters["Path"] = text, standardInput
		}
	}
	return s, s.configure(flags)
}

func (s *source) isListing() bool { return readerconfig.IsListing(s.Resource) }
func (s *source) isStream() bool  { return s.Parameters["Path"] == standardInput }

func (s *source) configure(flags readerFlags) (err error) {
	c := &s.ReaderConfig
	byName, known := readerconfig.ForName(s.at.path)
	switch {
	case flags.format != "":
		if *c, err = readerconfig.ForFormat(flags.format); err != nil {
			return err
		}
		if s.isListing() {
			c.Transformation = readerconfig.LoadAndFlatten
		}
	case s.isListing():
	case (flags.delimiter != "" || len(flags.headers) > 0) && (!known || byName.InputType == readerconfig.Text):
		c.InputType = readerconfig.CSV
	case known:
		*c = byName
	default:
		c.InputType, s.assumedText = readerconfig.Text, true
	}
	c.Glob, c.Encoding, c.SkipLines = flags.glob, flags.encoding, flags.skipLines
	if len(flags.headers) > 0 {
		c.CSVHeaderLocation, c.CSVHeaders = readerconfig.Given, flags.headers
	} else if c.InputType == readerconfig.CSV {
		c.CSVHeaderLocation = readerconfig.FirstRow
	}
	if flags.delimiter != "" {
		c.CSVDelimiter, err = readerconfig.ForDelimiter(flags.delimiter)
	}
	return err
}

// leaveOut keeps a folder or prefix that the run writes to out of the listing.
func (s *source) leaveOut(flag, text, buckets string) error {
	written, err := parseLocation(text)
	if err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	relative, inside := s.at.beneath(written, buckets)
	switch {
	case inside && relative == ".":
		return fmt.Errorf("%s %s is the very place being listed, so its files would become items; name a folder inside it or elsewhere", flag, text)
	case s.at.bucket == "" && written.bucket == "":
		// Even from outside, a link in the listed folder can lead there.
		s.ReaderConfig.Exclude = append(s.ReaderConfig.Exclude, text)
	case inside && s.at.bucket == "":
		s.ReaderConfig.Exclude = append(s.ReaderConfig.Exclude, filepath.Join(s.at.path, relative))
	case inside:
		s.ReaderConfig.Exclude = append(s.ReaderConfig.Exclude, s.at.path+relative+"/")
	}
	return nil
}

// A destination is where map's results go, as a ResultWriter says it.
type destination struct {
	Resource     string
	Parameters   map[string]string
	WriterConfig struct{ Transformation, OutputType string }
}

func newDestination(text string, strict bool) (*destination, error) {
	at, err := parseLocation(text)
	if err != nil {
		return nil, fmt.Errorf("--out: %w", err)
	}
	d := &destination{Resource: asl.PutObject, Parameters: map[string]string{"Bucket": at.bucket, "Prefix": strings.TrimRight(at.path, "/")}}
	d.WriterConfig.Transformation, d.WriterConfig.OutputType = "ITEMS", "JSONL"
	if strict {
		d.WriterConfig.Transformation = "NONE"
	}
	if at.bucket != "" {
		return d, nil
	}
	if strict {
		return nil, notOnAWS("--out with a local folder", "give an s3:// prefix")
	}
	_, namesFile := readerconfig.ForName(text)
	if info, err := os.Stat(text); text == standardInput || err == nil && !info.IsDir() || err != nil && namesFile {
		return nil, fmt.Errorf("--out %s is not a folder; name one, ending in /, or leave --out off to get the results on standard output", text)
	}
	d.Resource, d.Parameters = asl.WriteFolder, map[string]string{"Path": text}
	return d, nil
}

func notOnAWS(what, advice string) error {
	return fmt.Errorf("AWS has nothing like %s; %s, or run without --strict-aws", what, advice)
}
