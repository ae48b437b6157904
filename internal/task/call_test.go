//go:build unix

package task

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/maprun/maprun/internal/config"
)

// calling serves a function in testdata, from a folder in which it may leave files.
func calling(t *testing.T, f config.Function) (r rig, dir string) {
	t.Helper()
	if _, err := exec.LookPath(interpreterOf(f)); err != nil {
		t.Skip("needs " + interpreterOf(f))
	}
	source, _ := filepath.Abs("testdata")
	f.Call = filepath.Join(source, f.Call)
	f.Dir = t.TempDir()
	f.Env = map[string]string{"PYTHONDONTWRITEBYTECODE": "1"}
	r = serve(t, f)
	if err := r.Load(t.Context(), "f", ""); err != nil {
		t.Fatal(err)
	}
	return r, f.Dir
}

// manners has a function that does what its item says, for each way of running one.
var manners = map[string]config.Function{
	"Python":           {Call: "functions.py:obey"},
	"Python threads":   {Call: "functions.py:obey", Threads: 16},
	"Python async":     {Call: "functions.py:obey_async"},
	"JavaScript":       {Call: "functions.cjs:obey"},
	"JavaScript async": {Call: "functions.mjs:obey"},
}

func inEachManner(t *testing.T, test func(t *testing.T, r rig, dir string)) {
	t.Parallel()
	for name, f := range manners {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f.Processes, f.Grace = 1, 30*time.Second
			r, dir := calling(t, f)
			test(t, r, dir)
		})
	}
}

// warmUp shows the pool that the function is quick, so that it lines tasks up.
func (r rig) warmUp() {
	p := r.byName["f"].pool
	p.mu.Lock()
	defer p.unlock()
	p.measure(1e6, time.Millisecond)
	p.resize()
}

func TestCallGivesEachTaskItsOwnAnswerAndLog(t *testing.T) {
	inEachManner(t, func(t *testing.T, r rig, _ string) {
		r.warmUp()
		parallel(200, func(i int) {
			text := fmt.Sprint(i, "é", strings.Repeat("x", i*i%3000))
			got := r.say("print " + text)
			wantOutput(t, got, `"`+text+`"`)
			if got.Log != text+"\n" {
				t.Errorf("task %d has the log %.50q", i, got.Log)
			}
		})
	})
}

func TestCallReportsExceptions(t *testing.T) {
	inEachManner(t, func(t *testing.T, r rig, _ string) {
		got := r.say("refuse")
		wantFailure(t, got, "Refused", `"errorMessage":"no thanks"`)
		if !got.Final || !strings.Contains(got.Log, "functions.") {
			t.Errorf("final %v, log %q", got.Final, got.Log)
		}
		wantOutput(t, r.say("throttle"), `"second try"`)
		if got := r.say("child"); got.Log != "from a child\n" {
			t.Errorf("a child's output gave the log %q, and the cause %q", got.Log, got.Cause)
		}
	})
}

func TestOnlyTheTaskThatCrashesOrHangsFails(t *testing.T) {
	inEachManner(t, func(t *testing.T, r rig, dir string) {
		for verb, want := range map[string]string{"crash": ErrorFailed, "block": ErrorTimeout} {
			r.warmUp()
			parallel(12, func(i int) {
				task := newTask(`"` + verb + `"`)
				if verb == "block" {
					task.Timeout = 2 * time.Second // which the others must meet on a busy machine
				}
				if i != 5 {
					task.Input = fmt.Append(nil, `"note `, verb, i, `."`)
					wantOutput(t, r.Run(context.Background(), task), "null")
					return
				}
				wantFailure(t, r.Run(context.Background(), task), want, "")
			})
			notes, _ := os.ReadFile(filepath.Join(dir, "notes"))
			for i := range 12 {
				if runs := bytes.Count(notes, fmt.Append(nil, verb, i, ".")); runs > 2 {
					t.Errorf("task %d ran %d times beside a %s", i, runs, verb)
				}
			}
		}
	})
}

func TestAsyncTaskIsStoppedWithoutItsProcess(t *testing.T) {
	t.Parallel()
	r, _ := calling(t, config.Function{Call: "functions.py:obey_async", Processes: 1})
	before := r.say("pid")
	task := newTask(`"wait"`)
	task.Timeout = 10 * time.Millisecond
	wantFailure(t, r.Run(context.Background(), task), ErrorTimeout, "10ms")
	wantOutput(t, r.say("pid"), string(before.Output))
}

func TestTimeoutLeavesOutTheWaitBehindOtherTasks(t *testing.T) {
	t.Parallel()
	r, _ := calling(t, config.Function{Call: "functions.py:obey", Processes: 1})
	r.warmUp()
	parallel(30, func(int) {
		task := newTask(`"nap"`) // 50 ms
		task.Timeout = time.Second
		wantOutput(t, r.Run(context.Background(), task), "null")
	})
}

func TestInFlightFollowsTheFunctionsSpeed(t *testing.T) {
	t.Parallel()
	r, _ := calling(t, config.Function{Call: "functions.py:obey", Processes: 1})
	for tries := 0; r.InFlight("f", 0, 0) < 10; tries++ {
		if tries == 1000 {
			t.Fatalf("a quick function has %d tasks in flight", r.InFlight("f", 0, 0))
		}
		parallel(10, func(int) { r.say("pid") })
	}
	for tries := 0; r.InFlight("f", 0, 0) > 1; tries++ {
		if tries == 30 {
			t.Fatalf("a slow function has %d tasks in flight", r.InFlight("f", 0, 0))
		}
		r.say("nap")
	}
	if n := r.InFlight("f", 0, time.Minute); n < 3 {
		t.Errorf("with slow commits it has %d tasks in flight, too few to keep its process busy", n)
	}
}

func TestCallTakesAndGivesBytes(t *testing.T) {
	t.Parallel()
	for _, call := range []string{"functions.py:echo", "functions.cjs:echo"} {
		r, dir := calling(t, config.Function{Call: call, Processes: 1})
		large := bytes.Repeat([]byte{0xff, '\n'}, InMemory)
		in, out := filepath.Join(dir, "in"), filepath.Join(dir, "out")
		if err := os.WriteFile(in, large, 0o600); err != nil {
			t.Fatal(err)
		}
		for _, body := range [][]byte{{}, large[:10], large[:InMemory]} {
			task := newTask("{}")
			task.Object = &Object{Pipe: true, Body: body, Save: true, Out: out}
			if got := r.Run(context.Background(), task); got.Body == nil || !bytes.Equal(got.Body, body) {
				t.Errorf("%s: %d bytes came back as %d: %s", call, len(body), len(got.Body), got.Cause)
			}
		}
		task := newTask("{}")
		task.Object = &Object{Pipe: true, In: in, Save: true, Out: out}
		wantOutput(t, r.Run(context.Background(), task), "null")
		if saved, _ := os.ReadFile(out); !bytes.Equal(saved, large) {
			t.Errorf("%s: a large result was saved as %d bytes", call, len(saved))
		}
	}
}

func TestPythonValues(t *testing.T) {
	t.Parallel()
	r, _ := calling(t, config.Function{Call: "functions.py:evaluate", Processes: 1})
	for code, want := range map[string]string{
		`[date(2027, 1, 2), datetime(2027, 1, 2, 3, 4)]`: `["2027-01-02","2027-01-02T03:04:00"]`,
		`{"a": Decimal("1.10"), Decimal(2): 10**30}`:     `{"a":1.10,"2":1000000000000000000000000000000}`,
		`Point(1, Colour.RED)`:                           `{"x":1,"y":"red"}`,
		`(array("d", [0.5]), (i for i in range(2)))`:     `[[0.5],[0,1]]`,
		`"\udc80"`: `"\udc80"`,
		`["x" * 70000, {"when": date(2027, 1, 2)}]`: `["` + strings.Repeat("x", 70000) + `",{"when":"2027-01-02"}]`,
	} {
		wantOutput(t, r.say(code), want)
	}
	for code, want := range map[string]string{
		`{"a": [float("nan")]}`: `float nan at ['a'][0]`,
		`{1}`:                   "set {1}",
		`{(1, 2): 3}`:           "the key [1,2]",
		`b"x"`:                  "--save",
	} {
		wantFailure(t, r.say(code), "NotJSON", want)
	}
	wantFailure(t, r.say("exit(3)"), "SystemExit", "3")
	if got := r.say(`__import__("numpy")`); got.Error == "ModuleNotFoundError" {
		return
	}
	wantOutput(t, r.say(`(lambda np: {np.int64(1): np.eye(1), "b": np.bool_(1), "t": np.datetime64("2027-01-02T00:00:00.000000001")})(__import__("numpy"))`),
		`{"1":[[1.0]],"b":true,"t":"2027-01-02T00:00:00.000000001"}`)
	wantOutput(t, r.say(`(lambda np: [np.datetime64("NaT"), np.array(["NaT", "2027-01-02"], "M8[D]")])(__import__("numpy"))`),
		`[null,[null,"2027-01-02"]]`)
}

// Plain outputs travel together, and any other reply goes between them.
func TestPythonRepliesOfEveryKindStayWithTheirTasks(t *testing.T) {
	t.Parallel()
	r, _ := calling(t, config.Function{Call: "functions.py:evaluate", Processes: 1})
	r.warmUp()
	parallel(600, func(i int) {
		number := fmt.Sprint(i)
		switch i % 7 {
		case 0:
			wantOutput(t, r.say("Decimal("+number+")"), number)
		case 1:
			wantFailure(t, r.say("exit("+number+")"), "SystemExit", number)
		case 2:
			wantFailure(t, r.say(`{"n`+number+`": float("inf")}`), "NotJSON", "float inf at ['n"+number+"']")
		case 3:
			wantOutput(t, r.say(`["x" * 30000, `+number+"]"), `["`+strings.Repeat("x", 30000)+`",`+number+"]")
		default:
			wantOutput(t, r.say(number), number)
		}
	})
}

func TestPythonOutputIsTakenBeforeTheNextCallCanChangeIt(t *testing.T) {
	t.Parallel()
	r, _ := calling(t, config.Function{Call: "functions.py:reuse", Processes: 1})
	r.warmUp()
	parallel(200, func(i int) { wantOutput(t, r.run(fmt.Sprint(i)), fmt.Sprintf(`{"items":[%d]}`, i)) })
}

func TestPrintingSendsTheOutputsOfEarlierTasks(t *testing.T) {
	t.Parallel()
	r, _ := calling(t, config.Function{Call: "functions.py:evaluate", Processes: 1})
	r.warmUp()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	results := make(resultChannel, 2)
	p := r.byName["f"].pool
	p.mu.Lock() // so that both go in one frame
	for _, code := range []string{`"1"`, `"[print('waiting'), time.sleep(3600)]"`} {
		p.enqueue(&call{pool: p, task: newTask(code), to: results, done: ctx.Done()})
	}
	p.unlock()
	wantOutput(t, <-results, "1")
	p.cancelAll(ctx.Done())
	wantFailure(t, <-results, ErrorCancelled, "")
}

func TestAGeneratorsErrorIsLoggedAlone(t *testing.T) {
	t.Parallel()
	r, _ := calling(t, config.Function{Call: "functions.py:evaluate", Processes: 1})
	got := r.say("(1 / i for i in range(2))")
	wantFailure(t, got, "ZeroDivisionError", "")
	if strings.Count(got.Log, "Traceback") != 1 {
		t.Errorf("the log is %s", got.Log)
	}
}

func TestJavaScriptValues(t *testing.T) {
	t.Parallel()
	r, _ := calling(t, config.Function{Call: "functions.cjs:evaluate", Processes: 1})
	wantOutput(t, r.say(`[new Date(0), new Map([["a", 10n ** 20n]]), new Float32Array([0.5]), {u: undefined}]`),
		`["1970-01-01T00:00:00.000Z",{"a":100000000000000000000},[0.5],{}]`)
	wantOutput(t, r.say(`undefined`), `null`)
	for code, want := range map[string]string{`({a: NaN})`: "NaN", `new Set([1])`: "Set", `Buffer.from("x")`: "--save", `[() => 1]`: "Function"} {
		wantFailure(t, r.say(code), "NotJSON", want)
	}
}

func TestNumbersKeepTheirDigits(t *testing.T) {
	t.Parallel()
	for call, input := range map[string]string{
		"functions.py:echo":  `[9007199254740993,0.12345678901234567890123,0.1,"9007199254740993"]`,
		"functions.cjs:echo": `[9007199254740993,-12345678901234567890123,0.1,":9007199254740993"]`,
	} {
		r, _ := calling(t, config.Function{Call: call, Processes: 1})
		wantOutput(t, r.run(input), input)
	}
}

func TestLambdaHandlerIsCalledWithAContext(t *testing.T) {
	t.Parallel()
	for _, call := range []string{"functions.py:handler", "functions.mjs:handler", "functions.cjs:handler"} {
		r, _ := calling(t, config.Function{Call: call, Processes: 1, Timeout: time.Hour})
		wantOutput(t, r.run("7"), `[7,"f","k1",true]`)
	}
}

func TestLambdaHandlersHaveTheirOwnTmp(t *testing.T) {
	t.Parallel()
	if _, err := findIsolation(); err != nil {
		t.Skip(err)
	}
	for _, call := range []string{"functions.py:stage", "functions.mjs:stage", "functions.mjs:lambdaHandler"} {
		r, _ := calling(t, config.Function{Call: call, Processes: 2})
		parallel(8, func(i int) { wantOutput(t, r.run(fmt.Sprint(i)), fmt.Sprint(i)) })
	}
}

func TestAsyncHandlerSharesAProcessWhenAsked(t *testing.T) {
	t.Parallel()
	for _, f := range []config.Function{{Processes: 1, SharedTmp: true}, {Processes: 1, Concurrency: 3}} {
		f.Call = "functions.mjs:meet"
		r, _ := calling(t, f)
		parallel(3, func(int) { wantOutput(t, r.run("3"), "3") })
	}
}

func TestHandlerThatReturnsNothingLastsUntilItsWorkIsDone(t *testing.T) {
	t.Parallel()
	r, dir := calling(t, config.Function{Call: "functions.cjs:later", Processes: 1})
	wantOutput(t, r.say("succeed"), `"done"`)
	wantFailure(t, r.say("fail"), "RangeError", "too far")
	r.warmUp()
	parallel(5, func(int) { wantOutput(t, r.say("x"), "null") })
	if notes, _ := os.ReadFile(filepath.Join(dir, "notes")); string(notes) != "xxxxx" {
		t.Errorf("the tasks had ended with the notes at %q", notes)
	}
}

func TestSharedLinesProcessLosesOnlyTheGuiltyTask(t *testing.T) {
	t.Parallel()
	f := self("lines", "lines")
	f.Processes, f.Concurrency = 1, 100
	r := serve(t, f)
	r.say("pid")
	for verb, want := range map[string]string{"die": ErrorFailed, "print stray": ErrorFailed, "hang": ErrorTimeout} {
		parallel(80, func(i int) {
			if i != 20 {
				wantOutput(t, r.say(fmt.Sprintf(`reply {"id":ID,"data":%d}`, i)), fmt.Sprint(i))
				return
			}
			task := newTask(`"` + verb + `"`)
			if verb == "hang" {
				task.Timeout = 100 * time.Millisecond
			}
			wantFailure(t, r.Run(context.Background(), task), want, "")
		})
	}
	if got := r.say(`reply {"id":ID,"data":1,"log":"mine"}`); got.Log != "mine" {
		t.Errorf("log %q", got.Log)
	}
}

func TestStartedTasksEndWithTheirContext(t *testing.T) {
	t.Parallel()
	r := serve(t, self("lines", "lines"))
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	done := make(resultChannel, 1)
	if r.Start(ctx, "f", newTask(`"hang"`), done) == nil {
		t.Fatal("the task was not taken")
	}
	r.awaitSent()
	cancel()
	wantFailure(t, <-done, ErrorCancelled, "")
}

func TestWaitForAProcessCountsAsADelay(t *testing.T) {
	t.Parallel()
	var delay Delay
	ctx := context.WithValue(context.Background(), DelayKey{}, &delay)
	wantOutput(t, serve(t, cat).Run(ctx, newTask("1")), "1")
	if waited := delay.Total(); waited <= 0 || waited != delay.Total() {
		t.Errorf("the task waited %v, and then %v", waited, delay.Total())
	}
}
