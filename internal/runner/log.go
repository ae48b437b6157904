package runner

import (
	"time"

	"github.com/maprun/maprun/internal/task"
	"github.com/maprun/maprun/internal/tasklog"
)

// How long a loop that has ended waits for its logs to be written. After a fault the
// state is likely to be out of reach.
const (
	logPatience           = 30 * time.Second
	logPatienceAfterFault = 2 * time.Second
)

// WriteLog implements task.LogWriter.
func (w *wait) WriteLog(skipped int64, text string) {
	if w.loop.Logs == nil {
		return
	}
	if w.log == nil {
		items := w.members
		if items == nil {
			items = []tasklog.Span{{First: w.task.Index, Last: w.task.Index}}
		}
		w.log = w.loop.Logs.Open(tasklog.Source{Holder: w.holder, Items: items, State: w.state.Name, Try: w.attempt})
	}
	w.log.Write(skipped, text)
}

// closeLog follows the task's result.
func (w *wait) closeLog(r *task.Result) {
	if w.log == nil && r.Log != "" { // all that there is of a log on AWS, or of a panic
		w.WriteLog(0, r.Log)
	}
	if w.log != nil {
		w.log.Close()
	}
}

// closeLogs comes before the execution is let go, so that whoever finds it closed finds its logs whole.
func (l *Loop) closeLogs() {
	switch {
	case l.Logs == nil:
	case l.err != nil:
		l.Logs.Close(logPatienceAfterFault)
	default:
		l.Logs.Close(logPatience)
	}
}
