package launch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/maprun/maprun/internal/config"
	"github.com/maprun/maprun/internal/interp"
	"github.com/maprun/maprun/internal/ledger"
	"github.com/maprun/maprun/internal/owner"
	"github.com/maprun/maprun/internal/phrase"
	"github.com/maprun/maprun/internal/record"
	"github.com/maprun/maprun/internal/refusal"
	"github.com/maprun/maprun/internal/setup"
	"github.com/maprun/maprun/internal/status"
	"github.com/maprun/maprun/remedy"
)

// UpdateOptions say how an update is to go.
type UpdateOptions struct {
	DryRun     bool
	NewCommand bool // keep the successes although the command differs
}

// An updater holds what is worked out once, however often the execution must be asked for.
type updater struct {
	*Draft
	UpdateOptions
	binding setup.Binding
	plan    *interp.Plan
	update  *ledger.Update // nil until the source has been read
}

// Update takes the place of Launch. It begins the execution old again as this one,
// keeping the successes of those of today's items that old has run. It returns once that
// is durable. Only for a dry run may old be nil.
func (d *Draft) Update(ctx context.Context, old *record.Record, options UpdateOptions) (changes ledger.Changes, err error) {
	if old != nil {
		d.ID = old.ID
	}
	u := &updater{Draft: d, UpdateOptions: options, binding: d.Setup.Bind(d.Record, d.Definition)}
	defer func() {
		if u.update != nil {
			changes = u.update.Changes()
			u.update.Close()
		}
		if err != nil || options.DryRun {
			u.binding.Close()
		}
	}()
	if err := u.checkDefinition(); err != nil {
		return changes, err
	}
	if old == nil {
		return changes, u.compare(ctx, nil, "")
	}
	_, err = d.owner.Reopen(ctx, old, options.DryRun, func(old *record.Record) (*owner.Reopening, error) {
		if err := u.prepare(ctx, old); err != nil {
			return nil, err
		}
		old.Details = d.Details
		old.Latest().Kind = record.Update
		return &owner.Reopening{Binding: u.binding, Update: u.update}, nil
	})
	if errors.Is(err, owner.ErrRunning) {
		err = u.refuse("it is running").Try(remedy.Watch, d.Name).Try(remedy.Stop, d.Name)
	}
	return changes, err
}

func (u *updater) refuse(format string, args ...any) *refusal.Error {
	return refusal.New(refusal.Invalid, "cannot update %s: "+format, append([]any{u.Name}, args...)...)
}

func (u *updater) checkDefinition() error {
	_, u.plan = u.binding.FirstTurn(u.Record, u.Input, u.owner.Now(), u.owner.Random)
	switch {
	case u.plan == nil || len(u.Definition.Root.States) > 1 || u.Registration != "":
		return u.refuse("only a workflow that is one Distributed Map, and is not registered, can be updated")
	case u.plan.State.Map.Batcher != nil && !u.plan.State.Map.PerItem():
		return u.refuse("its batches would have no outcome for each item").Try(remedy.PerItem, "")
	}
	return nil
}

// prepare checks that this execution may go on from old, and compares their items.
func (u *updater) prepare(ctx context.Context, old *record.Record) error {
	input, err := u.owner.Store.Input(ctx, old.ID)
	if err != nil {
		return err
	}
	if old.Machine != u.Machine || old.Registration != "" || old.Caller != nil || !bytes.Equal(input, u.Input) {
		return u.refuse("the name belongs to another workflow's execution").Try(remedy.Rename, "")
	}
	earlier, err := ledger.LoadLatest(ctx, u.owner.Store, old.ID)
	if err != nil {
		return err
	}
	if u.update != nil {
		if !u.update.Compared(earlier) {
			return owner.ErrRunning
		}
		// A claim that was lost has closed the last one.
		u.binding.Close()
		u.binding = u.Setup.Bind(u.Record, u.Definition)
		return nil
	}
	if earlier != nil && earlier.Tally[status.Succeeded].Children > 0 {
		if err := u.checkSuccessesHold(old, earlier); err != nil {
			return err
		}
	}
	if !u.DryRun {
		if err := u.binding.Check(u.Record); err != nil {
			return err
		}
		if err := u.binding.Load(ctx, u.Record); err != nil {
			return err
		}
	}
	return u.compare(ctx, earlier, old.Origin.Workdir)
}

// checkSuccessesHold refuses to keep successes that may not be what today's run would give.
func (u *updater) checkSuccessesHold(old *record.Record, earlier *ledger.State) error {
	if earlier.Batched {
		return u.refuse("it has one outcome for each batch, so it cannot tell which items are done").Try(remedy.Rename, "")
	}
	was, now := work(old.Command), work(u.Command)
	if u.NewCommand || u.DryRun && u.Command == nil {
		return nil
	}
	if slices.Equal(was, now) {
		u.noteSettings(old.Command)
		return nil
	}
	refused := u.refuse("it was run with another command, %s", phrase.Clip(strings.Join(was, " "), 300)).Try(remedy.NewCommand, u.Name)
	if old.Status != status.Succeeded && u.Command != nil && len(u.Command.Command) > 0 {
		refused = refused.Try(remedy.ResumeCommand, u.Name)
	}
	return refused.Try(remedy.Rename, "")
}

// noteSettings warns that the successes which are kept were made under other settings.
// Those are no reason to refuse, since a variable may well differ from night to night.
func (u *updater) noteSettings(old *config.Function) {
	if old == nil || u.owner.Notice == nil {
		return
	}
	var changed []string
	for _, env := range []map[string]string{old.Env, u.Command.Env} {
		for name := range env {
			if old.Env[name] != u.Command.Env[name] {
				changed = append(changed, "the variable "+name)
			}
		}
	}
	if cmp.Or(old.Output, config.OutputAuto) != cmp.Or(u.Command.Output, config.OutputAuto) {
		changed = append(changed, "the kind of output")
	}
	if len(changed) > 0 {
		slices.Sort(changed)
		u.owner.Notice(fmt.Sprintf("The successes that %s keeps were made before %s changed, so today's results may differ from them.",
			u.Name, strings.Join(slices.Compact(changed), " and ")))
	}
}

// work is the part of a function that decides what a success means.
func work(f *config.Function) []string {
	if f == nil {
		return nil
	}
	words := slices.Clone(f.Words())
	if f.Pipe {
		words = append(words, "(with the object piped in)")
	}
	if f.Fetch != "" {
		words = append(words, "(fetching "+f.Fetch+")")
	}
	if f.Save != "" {
		words = append(words, "(saving to "+f.Save+")")
	}
	return words
}

func (u *updater) compare(ctx context.Context, earlier *ledger.State, earlierDir string) (err error) {
	u.update, err = u.owner.Source(u.Record, u.binding).Compare(ctx, u.owner.Store, u.plan, u.owner.IDs.Next(), earlier, earlierDir)
	_, ofState := errors.AsType[ledger.StoreError](err)
	switch {
	case ofState || ctx.Err() != nil:
		return errors.Join(err, ctx.Err())
	case err != nil:
		return u.refuse("nothing has been changed, because today's items cannot be taken: %w", err)
	case u.update.Total() == 0 && earlier != nil && earlier.Total().Items > 0:
		return u.refuse("the source is empty, where it had %s, so nothing has been changed; only a deletion forgets every item",
			phrase.Plural(earlier.Total().Items, "item", "items")).Try(remedy.Delete, u.Name)
	}
	return nil
}
