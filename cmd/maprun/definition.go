package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/maprun/maprun/internal/config"
	"github.com/maprun/maprun/parent"
)

// These types are as much of the States Language as map writes.

type flow[State any] struct {
	ProcessorConfig *processorConfig `json:",omitempty"`
	StartAt         string
	States          map[string]State
}

type processorConfig struct{ Mode, ExecutionType string }

type mapState struct {
	Type                string
	Label               string
	ItemReader          *source
	ItemBatcher         *batcher `json:",omitempty"`
	MaxConcurrency      int
	RunAllItems         bool     `json:",omitempty"`
	HaltAfterCount      *int64   `json:",omitempty"`
	HaltAfterPercentage *float64 `json:",omitempty"`
	ItemProcessor       flow[taskState]
	ResultWriter        *destination    `json:",omitempty"`
	ResultPath          json.RawMessage `json:",omitempty"`
	End                 bool
}

type batcher struct {
	MaxItemsPerBatch      int
	MaxInputBytesPerBatch int `json:",omitempty"`
}

type taskState struct {
	Type           string
	Resource       string
	TimeoutSeconds float64   `json:",omitempty"`
	Retry          []retrier `json:",omitempty"`
	End            bool
}

type retrier struct {
	ErrorEquals                                   []string
	MaxAttempts, IntervalSeconds, MaxDelaySeconds int
	JitterStrategy                                string
}

// mapDefinition writes the state machine that map's flags describe.
func (a *app) mapDefinition(s *source, flags *mapFlags) ([]byte, error) {
	work, err := a.commandState(flags)
	if err != nil {
		return nil, err
	}
	state := mapState{
		Type: "Map", Label: "items", ItemReader: s, MaxConcurrency: flags.concurrency, RunAllItems: !a.strictAWS, End: true,
		ItemProcessor: flow[taskState]{&processorConfig{"DISTRIBUTED", "STANDARD"}, "Command", map[string]taskState{"Command": work}},
	}
	if flags.express {
		state.ItemProcessor.ProcessorConfig.ExecutionType = "EXPRESS"
	}
	if flags.batch > 0 {
		state.ItemBatcher = &batcher{MaxItemsPerBatch: flags.batch}
		if !a.strictAWS {
			// Otherwise AWS's 256 KiB would cut a batch short of N.
			state.ItemBatcher.MaxInputBytesPerBatch = config.DefaultPayloadBytes
		}
	}
	if flags.haltAfter != "" {
		halt, err := a.parseHalt(flags.haltAfter)
		if err != nil {
			return nil, err
		}
		state.HaltAfterCount, state.HaltAfterPercentage = halt.count, halt.percentage
	}
	if flags.out == "" {
		state.ResultPath = json.RawMessage("null") // so the Map gathers nothing, at any size
	} else if state.ResultWriter, err = newDestination(flags.out, a.strictAWS); err != nil {
		return nil, err
	}
	if s.isListing() && !a.strictAWS {
		if err := a.leaveOutOwnFiles(s, flags.out); err != nil {
			return nil, err
		}
	}
	if err := s.ReaderConfig.Check(s.Resource, a.strictAWS); err != nil {
		return nil, err
	}
	return json.MarshalIndent(flow[mapState]{StartAt: "Items", States: map[string]mapState{"Items": state}}, "", "  ")
}

func (a *app) commandState(flags *mapFlags) (taskState, error) {
	state := taskState{Type: "Task", Resource: parent.CommandResource, End: true}
	if flags.retries > 0 {
		state.Retry = []retrier{{[]string{"States.ALL"}, flags.retries, 1, 60, "FULL"}}
	}
	if flags.timeout == "" {
		return state, nil
	}
	limit, err := config.ParseDuration(flags.timeout)
	switch {
	case err != nil:
		return state, fmt.Errorf("--timeout: %w", err)
	case limit < time.Millisecond:
		return state, errors.New("--timeout must be 1ms or more; leave it off for no limit")
	case a.strictAWS && limit%time.Second != 0:
		return state, notOnAWS("a --timeout in parts of a second", "give whole seconds")
	}
	state.TimeoutSeconds = limit.Seconds()
	return state, nil
}

func (a *app) parseHalt(text string) (threshold, error) {
	halt, err := parseThreshold("--halt-after", text)
	switch {
	case a.strictAWS:
		return halt, notOnAWS("--halt-after", "leave it off to halt at the first failure")
	case halt.count != nil && *halt.count == 0, halt.percentage != nil && *halt.percentage == 0:
		return halt, errors.New("--halt-after must be above zero; give 1 to halt at the first failure")
	}
	return halt, err
}

func (a *app) leaveOutOwnFiles(s *source, out string) error {
	s.ReaderConfig.FilesOnly = true
	// The shell has already made the file of a "> results.jsonl". Only some systems can name it.
	if file, err := filepath.EvalSymlinks("/dev/stdout"); err == nil && s.at.bucket == "" {
		if relative, inside := s.at.beneath(location{path: file}, ""); inside {
			s.ReaderConfig.Exclude = append(s.ReaderConfig.Exclude, filepath.Join(s.at.path, relative))
		}
	}
	if out != "" {
		if err := s.leaveOut("--out", out, a.buckets); err != nil {
			return err
		}
	}
	return s.leaveOut("--state", a.state, a.buckets)
}
