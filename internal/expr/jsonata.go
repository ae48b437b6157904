package expr

import "errors"

func parseQuery(string, string, Allow) (Value, error) {
	return nil, errors.New("JSONata is not supported")
}
