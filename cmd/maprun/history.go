package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/maprun/maprun/parent"
)

func newHistoryCommand(a *app) *cobra.Command {
	var request parent.HistoryRequest
	var limit int
	cmd := &cobra.Command{
		Use:               "history NAME [INDEX]",
		Short:             "List the events of an execution, or of one of its STANDARD children",
		Example:           "  maprun history nightly --reverse --limit 20\n  maprun history thumbs 4711 --json",
		Args:              wantArgs(1, 2),
		ValidArgsFunction: a.completeName,
	}
	cmd.RunE = a.onExisting(func(ctx context.Context, e engine, args []string) error {
		if err := atLeast(cmd, 0, "limit"); err != nil {
			return err
		}
		if request.Name = args[0]; len(args) == 2 {
			item, err := itemAt(ctx, e, args[0], args[1])
			if err != nil {
				return err
			}
			if request.Name = item.ExecutionArn; request.Name == "" {
				return fmt.Errorf("item %d has not started, so it has no history", item.Index)
			}
		}
		events, err := readHistory(ctx, e, request, limit)
		if err != nil {
			return err
		}
		if a.json {
			return a.printJSON(events)
		}
		p := newPage()
		p.row("ID", "TIME", "EVENT", "STATE", "DETAIL")
		for _, event := range events {
			p.row(strconv.FormatInt(event.ID, 10), event.Timestamp.Local().Format(time.DateTime+".000"),
				event.Type, event.State, clip(describeEvent(event), 160))
		}
		return p.writeTo(a.stdout)
	})
	cmd.Flags().BoolVar(&request.Reverse, "reverse", false, "newest first")
	cmd.Flags().IntVar(&limit, "limit", 0, "at most `N` (default all)")
	return cmd
}

func readHistory(ctx context.Context, e engine, request parent.HistoryRequest, limit int) ([]parent.Event, error) {
	events := []parent.Event{}
	for {
		if request.Limit = largestPage; limit > 0 {
			request.Limit = min(largestPage, limit-len(events))
		}
		part, err := e.History(ctx, request)
		events = append(events, part.Events...)
		if request.From = part.Next; err != nil || part.Next == 0 || limit > 0 && len(events) >= limit {
			return events, err
		}
	}
}

func describeEvent(event parent.Event) string {
	switch {
	case event.Error != "" || event.Cause != "":
		return describeError(event.Error, event.Cause)
	case event.Attempt != nil:
		text := event.Attempt.Kind + " under revision " + event.Attempt.Revision
		if event.Attempt.Initiator != "" {
			text += ", asked by " + event.Attempt.Initiator + ", as " + event.Attempt.RunUser
		}
		return text
	case event.MapRunArn != "":
		return event.MapRunArn
	}
	return string(event.Data)
}
