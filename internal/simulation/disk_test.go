package simulation

import (
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs"
)

// blockSize is half a database page, so a power cut can tear one.
const blockSize = 4096

// A file keeps what each block held at the last sync, if it has been written since.
type file struct {
	data       []byte
	syncedSize int
	synced     map[int][]byte
	locks      map[*handle]vfs.LockLevel
	index      string // the path of its WAL index, which must be a real file
}

func (f *file) write(b []byte, offset int) {
	for n := offset / blockSize; n*blockSize < offset+len(b); n++ {
		if _, kept := f.synced[n]; !kept {
			f.synced[n] = slices.Clone(f.block(n))
		}
	}
	f.resize(max(len(f.data), offset+len(b)))
	copy(f.data[offset:], b)
}

func (f *file) block(n int) []byte {
	return f.data[min(n*blockSize, len(f.data)):min((n+1)*blockSize, len(f.data))]
}

func (f *file) resize(size int) {
	if size > cap(f.data) {
		f.data = slices.Grow(f.data, size+len(f.data))
	}
	before := len(f.data)
	f.data = f.data[:size]
	clear(f.data[min(before, size):])
}

// cut loses each unsynced block, and the file's new length, with the given chance.
func (f *file) cut(r *rand.Rand, loss float64) {
	for _, n := range slices.Sorted(maps.Keys(f.synced)) {
		if r.Float64() < loss {
			block := f.block(n)
			clear(block[copy(block, f.synced[n]):])
		}
	}
	if r.Float64() < loss {
		f.resize(min(f.syncedSize, len(f.data)))
	}
}

// A disk is the SQLite file system of one machine, from a boot until it stops.
type disk struct {
	name    string
	scratch string
	sync    func(commit func()) // calls commit when the data is safe
	fault   func() bool         // whether a write or a sync is to fail

	mu    sync.Mutex
	files map[string]*file // nil once the machine has stopped
}

var boots atomic.Int64

func mount(files map[string]*file, scratch string) *disk {
	d := &disk{name: fmt.Sprint("simulated-", boots.Add(1)), scratch: scratch, files: files}
	vfs.Register(d.name, d)
	return d
}

// stop returns the files as the next boot finds them.
func (d *disk) stop(r *rand.Rand, loss float64) map[string]*file {
	d.mu.Lock()
	defer d.mu.Unlock()
	left := map[string]*file{}
	for _, name := range slices.Sorted(maps.Keys(d.files)) {
		f := d.files[name]
		f.cut(r, loss)
		left[name] = newFile(f.data)
	}
	d.files = nil
	return left
}

func newFile(data []byte) *file {
	return &file{data: data, syncedSize: len(data), synced: map[int][]byte{}, locks: map[*handle]vfs.LockLevel{}}
}

// do runs f with the disk locked, unless the machine has stopped.
func (d *disk) do(f func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.files == nil {
		return sqlite3.IOERR
	}
	return f()
}

func (d *disk) Open(name string, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	h := &handle{disk: d}
	err := d.do(func() error {
		if h.file = d.files[name]; h.file == nil {
			if h.file = newFile(nil); name != "" {
				d.files[name] = h.file
			}
		}
		if h.index == "" {
			h.index = filepath.Join(d.scratch, fmt.Sprint("index-", boots.Add(1)))
		}
		h.shared = vfs.NewSharedMemory(h.index, flags)
		return nil
	})
	return h, flags, err
}

func (d *disk) Delete(name string, _ bool) error {
	return d.do(func() error {
		delete(d.files, name)
		return nil
	})
}

func (d *disk) Access(name string, _ vfs.AccessFlag) (exists bool, err error) {
	err = d.do(func() error {
		exists = d.files[name] != nil
		return nil
	})
	return exists, err
}

func (d *disk) FullPathname(name string) (string, error) { return name, nil }

// A handle is one connection's open file.
type handle struct {
	*file
	disk   *disk
	shared vfs.SharedMemory
}

func (h *handle) SharedMemory() vfs.SharedMemory { return h.shared }
func (h *handle) SectorSize() int                { return blockSize }

func (h *handle) DeviceCharacteristics() vfs.DeviceCharacteristic {
	return vfs.IOCAP_POWERSAFE_OVERWRITE | vfs.IOCAP_SUBPAGE_READ
}

func (h *handle) Close() error {
	if h.shared != nil {
		_ = h.shared.Close() // SQLite may have closed it already
	}
	return h.Unlock(vfs.LOCK_NONE)
}

func (h *handle) ReadAt(b []byte, offset int64) (n int, err error) {
	err = h.disk.do(func() error {
		if n = copy(b, h.data[min(int(offset), len(h.data)):]); n < len(b) {
			return io.EOF
		}
		return nil
	})
	return n, err
}

func (h *handle) WriteAt(b []byte, offset int64) (int, error) {
	if h.disk.fault() {
		return 0, sqlite3.FULL
	}
	return len(b), h.disk.do(func() error {
		h.write(b, int(offset))
		return nil
	})
}

func (h *handle) Truncate(size int64) error {
	return h.disk.do(func() error {
		h.resize(int(size))
		return nil
	})
}

func (h *handle) Sync(vfs.SyncFlag) (err error) {
	h.disk.sync(func() {
		if err = sqlite3.IOERR_FSYNC; h.disk.fault() {
			return
		}
		err = h.disk.do(func() error {
			h.syncedSize = len(h.data)
			clear(h.synced)
			return nil
		})
	})
	return err
}

func (h *handle) Size() (size int64, err error) {
	err = h.disk.do(func() error {
		size = int64(len(h.data))
		return nil
	})
	return size, err
}

// othersLock is the highest lock that another connection holds.
func (h *handle) othersLock() (level vfs.LockLevel) {
	for other, held := range h.locks {
		if other != h {
			level = max(level, held)
		}
	}
	return level
}

func (h *handle) Lock(level vfs.LockLevel) error {
	return h.disk.do(func() error {
		allowed := vfs.LOCK_NONE
		switch level {
		case vfs.LOCK_SHARED:
			allowed = vfs.LOCK_RESERVED
		case vfs.LOCK_RESERVED:
			allowed = vfs.LOCK_SHARED
		}
		if h.othersLock() > allowed {
			return sqlite3.BUSY
		}
		h.locks[h] = max(h.locks[h], level)
		return nil
	})
}

func (h *handle) Unlock(level vfs.LockLevel) error {
	h.disk.mu.Lock()
	defer h.disk.mu.Unlock()
	h.locks[h] = min(h.locks[h], level)
	return nil
}

func (h *handle) CheckReservedLock() (reserved bool, err error) {
	err = h.disk.do(func() error {
		reserved = max(h.othersLock(), h.locks[h]) >= vfs.LOCK_RESERVED
		return nil
	})
	return reserved, err
}
