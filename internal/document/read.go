package document

import (
	"fmt"
	"io"
	"os"
)

// A TooLargeError reports a file that was not read to its end.
type TooLargeError struct {
	Name  string
	Limit int // in bytes
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("%s is larger than %d bytes; check that it is the file you meant, and keep bulk data in a file or bucket that a Map reads", e.Name, e.Limit)
}

// Read returns all of r, or a *TooLargeError as soon as it passes limit bytes, so
// that a data file named by mistake is not loaded into memory.
func Read(name string, r io.Reader, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if len(data) > limit {
		return nil, &TooLargeError{name, limit}
	}
	return data, err
}

// ReadFile is Read for a file.
func ReadFile(path string, limit int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Read(path, file, limit)
}
