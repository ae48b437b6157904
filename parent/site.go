package parent

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/maprun/maprun/internal/blob"
	"github.com/maprun/maprun/internal/config"
	"github.com/maprun/maprun/internal/resource"
)

const defaultConfig = config.DefaultFile

// An origin is where an execution was started, so that a redrive needs no flags.
// It never holds a secret.
type origin struct {
	Workdir     string `json:"workdir"`
	Config      string `json:"config,omitempty"`
	Buckets     string `json:"buckets,omitempty"`
	Endpoint    string `json:"endpoint,omitempty"`
	EnvEndpoint string `json:"envEndpoint,omitempty"` // from the AWS variables
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func newOrigin(o Options) (origin, error) {
	dir, err := os.Getwd()
	if err != nil {
		return origin{}, fmt.Errorf("find the working folder: %w", err)
	}
	here := origin{Workdir: dir, Endpoint: o.Endpoint, EnvEndpoint: cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"))}
	if o.Buckets != "" && o.Endpoint != "" {
		return here, refuse(CodeInvalid, "--buckets and --endpoint both say where the buckets are; give one")
	}
	if o.Buckets != "" {
		if here.Buckets = absolute(dir, o.Buckets); !exists(here.Buckets) {
			return here, refuse(CodeInvalid, "the buckets folder %s does not exist; create it, with a subfolder for each bucket", o.Buckets)
		}
	}
	if path := absolute(dir, cmp.Or(o.Config, defaultConfig)); o.Config != "" || exists(path) {
		here.Config = path
	}
	return here, nil
}

func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// relocate returns where a stored execution runs now: as it remembers, but for
// what this engine was told in so many words.
func (e *Engine) relocate(r *record, workdir string) (origin, error) {
	o, given := r.Origin, e.options
	if r.Registration != "" && e.serving.Load() {
		return e.here, nil
	}
	if workdir != "" {
		workdir = absolute(e.here.Workdir, workdir)
		o.Config, o.Buckets = rebase(o.Config, o.Workdir, workdir), rebase(o.Buckets, o.Workdir, workdir)
		o.Workdir = workdir
	}
	if given.Buckets != "" || given.Endpoint != "" {
		o.Buckets, o.Endpoint = e.here.Buckets, e.here.Endpoint
	}
	o.EnvEndpoint = cmp.Or(e.here.EnvEndpoint, o.EnvEndpoint)
	lostConfig := o.Config != "" && !exists(o.Config)
	if local := filepath.Join(o.Workdir, defaultConfig); given.Config != "" || lostConfig || r.Registration != "" && o.Config == "" {
		o.Config = e.here.Config
	} else if o.Config == "" && exists(local) {
		o.Config = local
	}
	needed := workdir != "" || given.Queue == nil && (r.Command != nil || lostConfig && o.Config == "")
	if needed && !exists(o.Workdir) {
		return o, refuse(CodeInvalid, "%s ran in the folder %s, which is not there; name the folder to run in with --workdir", r.Name, o.Workdir)
	}
	return o, nil
}

// rebase moves a path that lay inside one folder to the same place in another.
func rebase(path, from, to string) string {
	if inside, err := filepath.Rel(from, path); path != "" && err == nil && filepath.IsLocal(inside) {
		return filepath.Join(to, inside)
	}
	return path
}

// A site is the functions and buckets of one origin. Executions share it, and so
// share its rate limits and its warm processes.
type site struct {
	config *config.Config
	router *resource.Router

	open   func(user string) blob.Store
	mu     sync.Mutex
	stores map[string]blob.Store
}

// buckets returns the buckets as the run-user reaches them.
func (s *site) buckets(user string) blob.Store {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stores[user] == nil {
		s.stores[user] = s.open(user)
	}
	return s.stores[user]
}

// A siteKey changes when the config does, so that each start and redrive reads it afresh.
type siteKey struct {
	config, buckets, endpoint string
	modified                  int64
	size                      int64
}

type siteCache struct {
	mu    sync.Mutex
	sites map[siteKey]*site
}

func (c *siteCache) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.sites {
		s.router.Close()
	}
}

func (e *Engine) site(o origin) (*site, error) {
	key := siteKey{config: o.Config, buckets: o.Buckets, endpoint: cmp.Or(o.Endpoint, o.EnvEndpoint)}
	if o.Config != "" {
		if info, err := os.Stat(o.Config); err == nil {
			key.modified, key.size = info.ModTime().UnixNano(), info.Size()
		}
	}
	c := &e.sites
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.sites[key]; s != nil {
		return s, nil
	}
	s := &site{config: &config.Config{}, stores: map[string]blob.Store{}}
	if o.Config != "" {
		var err error
		if s.config, err = config.Load(o.Config); err != nil {
			return nil, refuse(CodeInvalid, "%w", err)
		}
	}
	s.open = func(user string) blob.Store { return e.openBuckets(key, s.config, user) }
	s.router = resource.New(resource.Options{Config: s.config, Funcs: e.options.Functions, Buckets: s.buckets,
		Notice: e.options.Notice, Remote: e.options.Queue})
	if c.sites == nil {
		c.sites = map[siteKey]*site{}
	}
	for old, superseded := range c.sites {
		if old.config == key.config && old.modified != key.modified {
			superseded.router.Refresh() // lets its idle processes go
		}
	}
	c.sites[key] = s
	return s, nil
}

func (e *Engine) openBuckets(key siteKey, cfg *config.Config, user string) blob.Store {
	if e.options.BucketStore != nil {
		return e.options.BucketStore
	}
	if key.buckets != "" {
		return blob.Folder(key.buckets)
	}
	o := blob.S3Options{Endpoint: key.endpoint, OnRetry: e.retryNotice()}
	if user != "" {
		c, err := cfg.UserCredentials(user)
		if err != nil {
			return blob.Failing(err)
		}
		o.AccessKey, o.SecretKey, o.SessionToken, o.Profile = c.AccessKey, c.SecretKey, c.SessionToken, c.Profile
	}
	return blob.S3(o)
}

// retryNotice tells the operator, now and then, why a run is standing still.
func (e *Engine) retryNotice() func(error, time.Duration) {
	var mu sync.Mutex
	var told time.Time
	return func(err error, failingFor time.Duration) {
		mu.Lock()
		defer mu.Unlock()
		if failingFor > 3*time.Second && time.Since(told) > 15*time.Second {
			told = time.Now()
			e.options.Notice(fmt.Sprintf("the bucket has been failing for %s; still trying: %v", failingFor.Round(time.Second), err))
		}
	}
}
