package childexec

import (
	"github.com/maprun/maprun/internal/runner"
	"github.com/maprun/maprun/internal/status"
	"github.com/maprun/maprun/internal/store"
)

// A latentChild is a Child that began as a runner.Latent.
type latentChild struct {
	Child
	latent runner.Latent
}

// CanStartLatent reports whether StartLatent can stand in for New, Join and Start.
func (f *Factory) CanStartLatent(input []byte) bool {
	return f.Setting.BeginsAlike() && f.Loop.CanBeLatent(f.Setting, input)
}

// StartLatent returns a running child that has no Instance yet, and adds it to a change.
func (f *Factory) StartLatent(index, items int64, runRedrives int, input []byte, item runner.Item, change *store.RunChange) *Child {
	if f.model == nil || !f.model.Current() {
		f.model = f.Loop.NewModel(f.Setting, f.Run)
	}
	both := &latentChild{}
	c := &both.Child
	c.Index, c.Input, c.Items = index, input, items
	c.RunRedrives = runRedrives
	c.Began = f.Loop.Time()
	c.factory = f
	c.recorded = true
	c.latent = &both.latent
	f.model.Start(c.latent, c, index, input, item)
	change.Put(store.Child{Index: index, Status: status.Running, RunRedrives: runRedrives, Items: items, Record: f.model.Record})
	return c
}

// Embody implements runner.LatentOwner.
func (c *Child) Embody() {
	f := c.factory
	c.Instance, f.spare = f.spare, nil
	if c.Instance == nil {
		c.Instance = &runner.Instance{}
	}
	c.latent.Embody(c.Instance, c, c.Index, c.Input)
	c.latent = nil
}

// Settled implements runner.LatentOwner.
func (c *Child) Settled() {
	if !c.unsaved {
		c.factory.spare, c.Instance = c.Instance, nil
	}
}
