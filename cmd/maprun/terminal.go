package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"
	"syscall"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/maprun/maprun/internal/phrase"
)

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// isClosedPipe reports whether the reader of our output has gone, as head does.
func isClosedPipe(err error) bool {
	const brokenPipe, noData = syscall.Errno(109), syscall.Errno(232) // Windows's two spellings
	written, ok := errors.AsType[*os.PathError](err)
	if !ok || written.Path != os.Stdout.Name() {
		return false
	}
	return errors.Is(err, syscall.EPIPE) || runtime.GOOS == "windows" && (errors.Is(err, brokenPipe) || errors.Is(err, noData))
}

// appendEscaped appends text with whatever could drive a terminal, or reorder
// what it shows, spelled as \uXXXX. That leaves the value of JSON unchanged.
func appendEscaped(dst, text []byte) []byte {
	start := 0
	for i := 0; i < len(text); {
		if i += printable(text[i:]); i == len(text) {
			break
		}
		b := text[i]
		r, size := utf8.DecodeRune(text[i:])
		endOfLine := b == '\r' && i+1 < len(text) && text[i+1] == '\n'
		if unicode.IsControl(r) && !endOfLine || r == utf8.RuneError && size == 1 || unicode.Is(unicode.Bidi_Control, r) {
			dst = fmt.Appendf(append(dst, text[start:i]...), `\u%04x`, r)
			start = i + size
		}
		i += size
	}
	return append(dst, text[start:]...)
}

// printable returns the length of the harmless ASCII that text begins with.
func printable(text []byte) int {
	for i, b := range text {
		if b-' ' >= 0x7f-' ' && b != '\n' && b != '\t' {
			return i
		}
	}
	return len(text)
}

// An escaper passes each write through appendEscaped.
type escaper struct {
	w   io.Writer
	buf []byte
}

func (e *escaper) Write(p []byte) (int, error) {
	e.buf = appendEscaped(e.buf[:0], p)
	if _, err := e.w.Write(e.buf); err != nil {
		return 0, err
	}
	return len(p), nil
}

// A screen is standard error. On a terminal its last line can hold a progress
// bar, which any other text replaces. It is safe for concurrent use.
type screen struct {
	file     *os.File
	terminal bool

	mu    sync.Mutex
	drawn int // the width of the bar on the last line

	holding bool   // whether text waits in held, and no bar is drawn
	held    []byte // at most maxHeld of it, from the end
}

const maxHeld = 1 << 20

// hold keeps all text back until release.
func (s *screen) hold() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.holding = true
}

func (s *screen) isHolding() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.holding
}

// release writes what hold kept back.
func (s *screen) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, _ = s.file.Write(s.held) // advice is no reason to fail a job
	s.holding = false
	s.held = nil
}

func newScreen(f *os.File) *screen {
	return &screen{file: f, terminal: isTerminal(f) && os.Getenv("TERM") != "dumb"}
}

func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holding {
		s.held = appendEscaped(s.held, p)
		s.held = s.held[max(0, len(s.held)-maxHeld):]
		return len(p), nil
	}
	if _, err := s.file.Write(appendEscaped(s.erase(), p)); err != nil {
		return 0, err
	}
	return len(p), nil
}

// erase returns what blanks the bar, in characters that every terminal knows.
func (s *screen) erase() []byte {
	if s.drawn == 0 {
		return nil
	}
	blank := fmt.Appendf(nil, "\r%*s\r", min(s.drawn+len("^C"), s.width()), "")
	s.drawn = 0
	return blank
}

// draw replaces the bar with line, or removes it if line is empty.
func (s *screen) draw(line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	line = phrase.Clip(line, s.width())
	if text := append(s.erase(), line...); len(text) > 0 {
		_, _ = s.file.Write(text) // progress is no reason to fail a job
	}
	s.drawn = utf8.RuneCountInString(line)
}

// width is how many characters a line can hold without wrapping.
func (s *screen) width() int {
	columns, _, err := term.GetSize(int(s.file.Fd()))
	if err != nil || columns < 10 {
		columns = 80
	}
	return columns - 1
}
