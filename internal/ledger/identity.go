package ledger

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"

	"github.com/maprun/maprun/internal/rawjson"
)

// An ItemKind says what makes two items the same, for an update.
type ItemKind int

// The kinds of item.
const (
	Records ItemKind = iota // the same if their content is
	Objects                 // if their bucket, key and ETag are
	Files                   // if their path, size and time are
)

// An Identity says how to tell a source's items apart.
type Identity struct {
	Kind    ItemKind
	IDField string
	// Respell, unless nil, returns an earlier file's path as today's listing would write it.
	Respell func(path, key string) string
}

// A digest stands for an item. It is never stored, so its seeds are drawn afresh.
type digest [16]byte

// An identifier tells items apart.
type identifier struct {
	Identity
	// wholeSeconds is set if the earlier run knows files' times no better than that.
	wholeSeconds bool

	seeds   [2]maphash.Seed
	scratch []byte
}

func newIdentifier(earlier *State, identity Identity) identifier {
	return identifier{
		Identity:     identity,
		wholeSeconds: earlier != nil && !earlier.ExactTimes,
		seeds:        [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
	}
}

// SameItem returns the test by which an update would take an entry for one of a run's.
func SameItem(s *State, kind ItemKind) func(stored, today *Entry) bool {
	id := newIdentifier(s, Identity{Kind: kind})
	return func(stored, today *Entry) bool {
		return id.same(stored, today) || id.digest(stored) == id.digest(today)
	}
}

// same is a quick test, which misses some items that are the same.
func (id *identifier) same(a, b *Entry) bool {
	sameTime := a.Nanoseconds == b.Nanoseconds || id.wholeSeconds
	return string(a.Input) == string(b.Input) && sameTime && (a.Fault == "") == (b.Fault == "")
}

func (id *identifier) digest(e *Entry) digest {
	b := id.scratch[:0]
	switch {
	case e.Fault != "":
		b = append(append(b, 0), e.Input...) // no JSON begins so
	case id.Kind == Objects:
		b = id.appendKey(b, e)
		b = append(b, rawjson.Member(e.Input, "Etag")...)
	case id.Kind == Files && !id.wholeSeconds:
		b = binary.AppendUvarint(append(b, e.Input...), uint64(e.Nanoseconds))
	default:
		b = append(b, e.Input...)
	}
	return id.hash(b)
}

// earlierDigest is digest for an item of the earlier run, whose source may have been named in another way.
func (id *identifier) earlierDigest(e *Entry) digest {
	if id.Respell == nil || e.Fault != "" {
		return id.digest(e)
	}
	quoted := rawjson.Member(e.Input, "Path")
	path, isFile := rawjson.String(quoted)
	key, _ := rawjson.String(rawjson.Member(e.Input, "Key"))
	respelled := *e
	if today := id.Respell(path, key); isFile && today != path {
		const member = `,"Path":`
		respelled.Input = bytes.Replace(e.Input, append([]byte(member), quoted...), rawjson.AppendString([]byte(member), today), 1)
	}
	return id.digest(&respelled)
}

// appendKey takes all of an item that is no listed one, as in a run that had another source.
func (id *identifier) appendKey(b []byte, e *Entry) []byte {
	key := rawjson.Member(e.Input, "Key")
	if key == nil {
		return append(b, e.Input...)
	}
	b = append(b, rawjson.Member(e.Input, "Bucket")...)
	return append(b, key...)
}

// name is what stays when an item changes. It is zero for an item that has none.
func (id *identifier) name(e *Entry) digest {
	b := append(id.scratch[:0], ItemID(id.IDField, e.Input)...)
	if id.IDField == "" && id.Kind != Records {
		b = id.appendKey(b, e)
	}
	if len(b) == 0 || e.Fault != "" {
		return digest{}
	}
	return id.hash(b)
}

func (id *identifier) hash(b []byte) (d digest) {
	id.scratch = b
	binary.BigEndian.PutUint64(d[:], maphash.Bytes(id.seeds[0], b))
	binary.BigEndian.PutUint64(d[8:], maphash.Bytes(id.seeds[1], b))
	return d
}
