package maprun

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/maprun/maprun/internal/arn"
	"github.com/maprun/maprun/internal/blob"
	"github.com/maprun/maprun/internal/interp"
	"github.com/maprun/maprun/internal/ledger"
	"github.com/maprun/maprun/internal/rawjson"
	"github.com/maprun/maprun/internal/store"
	"github.com/maprun/maprun/itemreader/readerconfig"
)

// Compare reads today's items, and sets them against those of an earlier run, which may
// be nil and was started in earlierDir. It changes nothing. The caller closes the Update.
// It is exported only for package parent.
func (source Source) Compare(ctx context.Context, st store.Store, p *interp.Plan, run arn.ID, earlier *ledger.State, earlierDir string) (*ledger.Update, error) {
	identity := ledger.Identity{Kind: itemKind(p), IDField: p.State.Map.ItemID}
	if identity.Kind == ledger.Files {
		identity.Respell = source.respeller(readerArgument(p, "Path"), earlierDir)
	}
	u, err := ledger.NewUpdate(ctx, st, run, earlier, identity)
	if err != nil {
		return nil, err
	}
	u.Stamp = source.stamp(ctx, p)
	u.Stdin = readsStdin(p)
	err = source.entries(ctx, p, false, nil, u.Add)
	if err == nil {
		err = u.Finish()
	}
	if err != nil {
		u.Close()
		return nil, err
	}
	return u, nil
}

// respeller knows a file again when its folder, root, is named from another place or in full.
func (source Source) respeller(root, earlierDir string) func(path, key string) string {
	return func(path, key string) string {
		today := filepath.Join(root, filepath.FromSlash(key))
		if inDir(earlierDir, path) == inDir(source.Dir, today) && filepath.Clean(path) != today {
			return today
		}
		return path
	}
}

// inDir returns a path as it is meant in a folder.
func inDir(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

func itemKind(p *interp.Plan) ledger.ItemKind {
	m := p.State.Map
	switch {
	case m.Reader == nil || m.ItemSelector != nil || m.Reader.Config.Transformation == readerconfig.LoadAndFlatten:
		return ledger.Records
	case m.Reader.Resource == readerconfig.ListObjects:
		return ledger.Objects
	case m.Reader.Resource == readerconfig.ListFiles:
		return ledger.Files
	}
	return ledger.Records
}

func readerArgument(p *interp.Plan, name string) string {
	text, _ := rawjson.String(rawjson.Member(p.ReaderArgs, name))
	return text
}

func readsStdin(p *interp.Plan) bool {
	reader := p.State.Map.Reader
	return reader != nil && reader.Resource == readerconfig.ReadFile && readerArgument(p, "Path") == "-"
}

// stamp returns something that changes whenever a source of one file or object does.
// It is empty for any other source, and for one that cannot be reached.
func (source Source) stamp(ctx context.Context, p *interp.Plan) string {
	reader := p.State.Map.Reader
	switch {
	case !source.Updatable || reader == nil || readsStdin(p):
	case reader.Resource == readerconfig.GetObject:
		info, err := source.Buckets.Head(ctx, blob.Ref{Bucket: readerArgument(p, "Bucket"), Key: readerArgument(p, "Key")})
		if err == nil {
			return info.ETag
		}
	case reader.Resource == readerconfig.ReadFile:
		path := inDir(source.Dir, readerArgument(p, "Path"))
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			return fmt.Sprint(info.Size(), " ", info.ModTime().UnixNano())
		}
	}
	return ""
}

// changeCheckTime bounds how long a redrive is held up by looking for a change in its source.
const changeCheckTime = 2 * time.Second

// Changed reports whether the source is found to differ from what a run read. It looks at
// the stamp, and then at as many items as it has time for. It is exported only for package parent.
func (source Source) Changed(ctx context.Context, st store.Store, p *interp.Plan, s *ledger.State) bool {
	if readsStdin(p) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, changeCheckTime)
	defer cancel()
	stamp := source.stamp(ctx, p)
	stamped := stamp != "" && s.Stamp != ""
	if stamped && stamp == s.Stamp {
		return false
	}
	source.NewGuard, source.Note = nil, nil
	differs := errors.New("the source differs")
	pages, same := ledger.NewPageReader(st, s.ID), ledger.SameItem(s, itemKind(p))
	var index int64
	err := source.entries(ctx, p, s.Batched, nil, func(today *ledger.Entry) error {
		if index == s.Total().Children {
			return differs
		}
		stored, err := pages.At(ctx, index)
		index++
		if err == nil && !same(stored, today) {
			return differs
		}
		return err
	})
	if err == nil {
		return index != s.Total().Children
	}
	return stamped || errors.Is(err, differs)
}
