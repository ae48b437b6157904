package parent

import (
	"context"
	"slices"
)

type userKey struct{}

// WithUser says who is making the requests under ctx. Every method checks what
// that user may do. With no user the caller is the local operator, who may do
// anything: whoever can open the state can change it anyway.
func WithUser(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, userKey{}, name)
}

func userOf(ctx context.Context) string {
	name, _ := ctx.Value(userKey{}).(string)
	return name
}

func (e *Engine) isAdmin(user string) bool { return user == "" || e.config.Users[user].Admin }

func (e *Engine) allows(user string, m *registration) bool {
	return e.isAdmin(user) || user == m.Owner || slices.Contains(m.Delegates, user)
}

func denied(user, what string) *Refusal {
	return refuse(CodeAccessDenied, "%s may not use %s; its owner or an admin can make you a delegate", user, what)
}

// mayUse checks that the caller may see and steer an execution.
func (e *Engine) mayUse(ctx context.Context, r *record) error {
	user := userOf(ctx)
	if e.isAdmin(user) {
		return nil
	}
	m := e.registrationOf(ctx, r)
	// Its run-user keeps what has outlived its machine, and a start that was turned down.
	if m != nil && e.allows(user, m) || (m == nil || r.NonStarter) && user == r.RunUser {
		return nil
	}
	return denied(user, "the executions of "+r.Machine)
}
