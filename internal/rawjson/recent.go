package rawjson

// Large is the size from which looking inside a value twice is worth avoiding.
const Large = 2 << 10

// Recent remembers something about each of the last few values that it was
// asked for. It knows them by their place in memory, so a look-up costs the same
// whatever their size. The zero value is ready, for one goroutine.
type Recent[T any] struct {
	known map[place]*T
	bytes int
}

type place struct {
	start  *byte
	length int
}

// Of returns what is kept for a value, which is not empty. The first time, that is a new T.
func (r *Recent[T]) Of(value []byte) (kept *T, seen bool) {
	const most, mostBytes = 64, 64 << 20 // it keeps the values from being freed
	at := place{&value[0], len(value)}
	if kept, seen = r.known[at]; !seen {
		if r.known == nil || len(r.known) == most || r.bytes > mostBytes {
			r.known, r.bytes = map[place]*T{}, 0
		}
		kept = new(T)
		r.known[at] = kept
		r.bytes += len(value)
	}
	return kept, seen
}
