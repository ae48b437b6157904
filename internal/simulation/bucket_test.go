package simulation

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/maprun/maprun/internal/blob"
)

var errNetwork = errors.New("simulated network failure")

type object struct {
	data []byte
	info blob.Info
}

// A bucketClient is the world's one bucket, as one process reaches it.
type bucketClient struct{ *process }

func (w *world) put(key string, data []byte) blob.Info {
	info := blob.Info{Key: key, Size: int64(len(data)), ETag: fmt.Sprintf(`"%x"`, crc32.ChecksumIEEE(data)), Modified: time.Now()}
	w.objects[key] = object{data, info}
	if path.Base(key) == "manifest.json" {
		w.checkManifestFiles(key)
	}
	return info
}

// request carries one request to the bucket, where apply runs with the world locked.
func (c bucketClient) request(ctx context.Context, verb, key string, writes bool, apply func() error) error {
	w := c.world
	c.yield(verb + " " + key)
	defer c.yield(verb + " " + key + " returns")
	w.mu.Lock()
	r, dead, cutOff := w.dice(verb), c.dead, time.Until(c.cutOffUntil)
	fails := !w.calm && r.Float64() < w.bucketErrors
	repeats := !w.calm && writes && r.IntN(12) == 0
	w.mu.Unlock()
	there, back, replyLost := latency(r, 8*time.Millisecond), latency(r, 8*time.Millisecond), writes && r.IntN(2) == 0
	arrive := func() error {
		w.mu.Lock()
		defer w.mu.Unlock()
		return apply()
	}
	switch {
	case dead:
		return errNetwork
	case ctx.Err() != nil: // a real client sends nothing then
		return ctx.Err()
	case cutOff > 0:
		if replyLost { // it is stuck on the way, and arrives long after its sender gave up
			w.background.Go(func() {
				time.Sleep(cutOff + there)
				_ = arrive()
			})
		}
		c.hurt()
		defer c.hurt()
		return cmp.Or(sleep(ctx, cutOff+back), errNetwork)
	}
	if err := sleep(ctx, there); err != nil {
		return err
	}
	if writes {
		w.durablePoint()
	}
	if c.isDead() || fails && !replyLost {
		c.hurt()
		return errNetwork
	}
	err := arrive()
	if writes {
		w.durablePoint()
	}
	if repeats && !c.isDead() { // the client's own retry, after a lost reply
		w.count("repeated bucket writes")
		err = arrive()
	}
	if fails {
		c.hurt()
		w.count("lost bucket replies")
		err = errNetwork
	}
	return cmp.Or(sleep(ctx, back), err)
}

func (c bucketClient) get(ctx context.Context, ref blob.Ref) (o object, err error) {
	err = c.request(ctx, "get", ref.Key, false, func() error {
		if o = c.world.objects[ref.Key]; o.info.Key == "" {
			return fmt.Errorf("%s: %w", ref, blob.ErrNoKey)
		}
		return nil
	})
	return o, err
}

type download struct {
	*bytes.Reader
	info blob.Info
}

func (d download) Close() error    { return nil }
func (d download) Info() blob.Info { return d.info }

func (c bucketClient) Open(ctx context.Context, ref blob.Ref) (blob.Object, error) {
	o, err := c.get(ctx, ref)
	if err != nil {
		return nil, err
	}
	return download{bytes.NewReader(o.data), o.info}, nil
}

func (c bucketClient) Head(ctx context.Context, ref blob.Ref) (blob.Info, error) {
	o, err := c.get(ctx, ref)
	return o.info, err
}

func (c bucketClient) List(ctx context.Context, l blob.Listing) (page blob.Page, err error) {
	err = c.request(ctx, "list", l.Prefix+l.StartAfter, false, func() error {
		after := max(l.StartAfter, l.Token)
		keys := slices.DeleteFunc(slices.Collect(maps.Keys(c.world.objects)), func(key string) bool {
			return key <= after || !strings.HasPrefix(key, l.Prefix)
		})
		slices.Sort(keys)
		for i, key := range keys {
			if folder, _, nested := strings.Cut(key[len(l.Prefix):], l.Delimiter); nested && l.Delimiter != "" {
				page.Prefixes = slices.Compact(append(page.Prefixes, l.Prefix+folder+l.Delimiter))
			} else if len(page.Objects) == cmp.Or(l.MaxKeys, 25) {
				page.Next = keys[i-1]
				break
			} else {
				page.Objects = append(page.Objects, c.world.objects[key].info)
			}
		}
		return nil
	})
	return page, err
}

func (c bucketClient) Create(ctx context.Context, ref blob.Ref, body []byte) error {
	body = bytes.Clone(body)
	return c.request(ctx, "create", ref.Key, true, func() error {
		if _, taken := c.world.objects[ref.Key]; taken {
			return blob.ErrExists
		}
		c.world.put(ref.Key, body)
		return nil
	})
}

func (c bucketClient) Delete(ctx context.Context, ref blob.Ref) error {
	return c.request(ctx, "delete", ref.Key, true, func() error {
		delete(c.world.objects, ref.Key)
		return nil
	})
}

type upload struct {
	bytes.Buffer
	ctx    context.Context
	client bucketClient
	key    string
}

func (c bucketClient) Upload(ctx context.Context, ref blob.Ref, _ string) (blob.Upload, error) {
	return &upload{ctx: ctx, client: c, key: ref.Key}, nil
}

func (u *upload) Abort() {}

func (u *upload) Commit() (blob.Info, error) {
	var info blob.Info
	err := u.client.request(u.ctx, "put", u.key, true, func() error {
		info = u.client.world.put(u.key, u.Bytes())
		return nil
	})
	if err != nil {
		return blob.Info{}, err
	}
	return info, nil
}
