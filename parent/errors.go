package parent

import (
	"errors"
	"fmt"
)

// A Refusal is a request that was turned down. Nothing ran and nothing changed.
type Refusal struct {
	Code    string `json:"code"`
	Message string `json:"message"`          // the cause and the next step, for a person
	Reason  string `json:"reason,omitempty"` // AWS's own wording, where callers match on it
	Err     error  `json:"-"`                // what lies behind it, such as the problems in a definition
}

func (r *Refusal) Error() string { return r.Message }
func (r *Refusal) Unwrap() error { return r.Err }

// The codes of refusals. Most are the names of AWS's errors.
const (
	CodeInvalid           = "ValidationException"
	CodeInvalidArn        = "InvalidArn"
	CodeInvalidName       = "InvalidName"
	CodeInvalidDefinition = "InvalidDefinition"
	CodeInvalidInput      = "InvalidExecutionInput"
	CodeInvalidOutput     = "InvalidOutput"
	CodeInvalidToken      = "InvalidToken"
	CodeAccessDenied      = "AccessDeniedException"
	CodeNoExecution       = "ExecutionDoesNotExist"
	CodeNoMachine         = "StateMachineDoesNotExist"
	CodeNoActivity        = "ActivityDoesNotExist"
	CodeNotFound          = "ResourceNotFound"
	CodeExecutionExists   = "ExecutionAlreadyExists"
	CodeMachineExists     = "StateMachineAlreadyExists"
	CodeNotRedrivable     = "ExecutionNotRedrivable"
	CodeNotResumable      = "ExecutionNotResumable"
	CodeTaskTimedOut      = "TaskTimedOut"
	CodeTooManyTags       = "TooManyTags"
	CodeConflict          = "ConflictException"
)

// ErrInterrupted is Wait's answer when the engine was drained or closed first.
// The execution is safe in the state, and a redrive continues it.
var ErrInterrupted = errors.New("interrupted")

func refuse(code, format string, args ...any) *Refusal {
	err := fmt.Errorf(format, args...)
	return &Refusal{Code: code, Message: err.Error(), Err: errors.Unwrap(err)}
}

// refused reports whether err is a Refusal with the given code.
func refused(err error, code string) bool {
	r, ok := errors.AsType[*Refusal](err)
	return ok && r.Code == code
}
