package console

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/maprun/maprun/parent"
)

const (
	itemsPerPage = 50
	groupsShown  = 10
	filesShown   = 100
)

type runView struct {
	parent.MapRun
	Owner      controls
	Pace       pace
	Rates      chart
	Times      chart
	Groups     []parent.FailureGroup
	MoreGroups int64
	Files      []string
	MoreFiles  int64
	Items      parent.ItemPage
	Filter     itemFilter
}

// An itemFilter is the part of a Map Run's address that chooses its items.
type itemFilter struct {
	Status      parent.Status
	Text        string
	Group, From int64
}

// Narrows reports whether the filter hides some items.
func (f itemFilter) Narrows() bool { return f.Status != "" || f.Text != "" || f.Group != 0 }

func readItemFilter(r *http.Request) (f itemFilter, err error) {
	f = itemFilter{Status: parent.Status(r.FormValue("status")), Text: strings.TrimSpace(r.FormValue("q"))}
	if f.Group, err = wholeNumber("failure group", r.FormValue("group")); err == nil {
		f.From, err = wholeNumber("first item", r.FormValue("from"))
	}
	return f, err
}

func unlessZero(n int64) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatInt(n, 10)
}

// Page returns the address of the same items, from an index.
func (v runView) Page(from int64) string {
	f := v.Filter
	return link(runURL(v.MapRunArn), "status", string(f.Status), "q", f.Text, "group", unlessZero(f.Group), "from", unlessZero(from)) + "#items"
}

// Previous is where the page before starts, when no filter narrows the items.
func (v runView) Previous() int64 { return max(v.Filter.From-itemsPerPage, 0) }

// Batched reports whether a child holds several items.
func (v runView) Batched() bool { return v.ItemCounts.Total != v.ExecutionCounts.Total }

// ownerOf returns the buttons of the execution that started a Map Run.
func (c *console) ownerOf(r *http.Request, run parent.MapRun) (controls, error) {
	x, err := c.engine.Describe(r.Context(), run.ExecutionArn)
	return controls{Execution: x, Run: run.MapRunArn, Tolerated: hasTolerated(run)}, err
}

func (c *console) run(w http.ResponseWriter, r *http.Request) (err error) {
	ctx := r.Context()
	var v runView
	if v.Filter, err = readItemFilter(r); err != nil {
		return err
	}
	if v.MapRun, err = c.engine.DescribeMapRun(ctx, r.PathValue("name")); err != nil {
		return err
	}
	if v.Owner, err = c.ownerOf(r, v.MapRun); err != nil {
		return err
	}
	shown := groupsShown
	if r.FormValue("groups") == "all" {
		shown = math.MaxInt
	}
	found, err := c.engine.SampleFailures(ctx, v.MapRunArn, shown)
	if err != nil {
		return err
	}
	v.Groups, v.MoreGroups = first(found.Groups, shown)
	v.Files, v.MoreFiles = first(v.ResultFiles, filesShown)
	req := parent.ItemsRequest{Name: v.MapRunArn, Text: v.Filter.Text, Group: int(v.Filter.Group), From: v.Filter.From, Limit: itemsPerPage}
	if v.Filter.Status != "" {
		req.Statuses = []parent.Status{v.Filter.Status}
	}
	if v.Items, err = c.engine.Items(ctx, req); err != nil {
		return err
	}
	now := time.Now()
	v.Pace, v.Rates, v.Times = paceOf(v.MapRun, now), throughputChart(v.MapRun, now), durationChart(v.Durations)
	return render(w, r, page{Template: "run", Title: v.State + " · " + v.Owner.Name + " · " + statusName(v.Status), Body: v,
		Refresh: refresh(v.Status == parent.Running || v.Owner.Status == parent.Running)})
}

// first returns at most n of all, and how many that leaves.
func first[T any](all []T, n int) (some []T, more int64) {
	n = min(n, len(all))
	return all[:n], int64(len(all) - n)
}

type itemView struct {
	parent.ItemDetail
	Run   parent.MapRun
	Owner controls
}

func (c *console) readItem(r *http.Request) (parent.ItemDetail, error) {
	index, err := wholeNumber("item's index", r.PathValue("index"))
	if err != nil {
		return parent.ItemDetail{}, err
	}
	return c.engine.Show(r.Context(), parent.ItemRequest{Name: r.PathValue("name"), Index: index})
}

func (c *console) item(w http.ResponseWriter, r *http.Request) (err error) {
	var v itemView
	if v.ItemDetail, err = c.readItem(r); err != nil {
		return err
	}
	if v.Run, err = c.engine.DescribeMapRun(r.Context(), v.MapRunArn); err != nil {
		return err
	}
	if v.Owner, err = c.ownerOf(r, v.Run); err != nil {
		return err
	}
	return render(w, r, page{Template: "item", Title: "Item " + strconv.FormatInt(v.Index, 10) + " · " + v.Owner.Name, Body: v,
		Refresh: refresh(v.Run.Status == parent.Running)})
}

func (c *console) itemData(w http.ResponseWriter, r *http.Request) error {
	item, err := c.readItem(r)
	if err != nil {
		return err
	}
	return download(w, r, item.Input, item.Output)
}
