package resource

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/oauth2"

	"github.com/maprun/maprun/internal/config"
	"github.com/maprun/maprun/internal/rawjson"
)

// A credentialSet is what a connection adds to requests. It never changes.
type credentialSet struct {
	headers map[string]string
	query   map[string]string
	oauth   *config.OAuth
	token   *oauth2.Token
	hidden  []string // each spelling of each secret, the longest first
}

func readCredentials(settings config.Connection) (*credentialSet, error) {
	headers, err := config.ExpandMap(settings.Headers)
	if err != nil {
		return nil, err
	}
	query, err := config.ExpandMap(settings.Query)
	if err != nil {
		return nil, err
	}
	c := &credentialSet{headers: map[string]string{}, query: query}
	for name, value := range headers {
		c.headers[http.CanonicalHeaderKey(name)] = value
	}
	// Of headers and query, what comes from the environment is taken to be secret.
	texts := slices.AppendSeq(slices.Collect(maps.Values(settings.Headers)), maps.Values(settings.Query))
	for _, name := range config.Variables(texts...) {
		c.hide(os.Getenv(name))
	}
	c.hide(c.headers["Authorization"])

	switch auth := settings.Auth; {
	case auth.Bearer != "":
		err = config.ExpandAll(&auth.Bearer)
		c.headers["Authorization"] = "Bearer " + c.hide(auth.Bearer)
	case auth.Basic != nil:
		basic := *auth.Basic
		err = config.ExpandAll(&basic.Username, &basic.Password)
		c.hide(cmp.Or(basic.Password, basic.Username)) // with no password, the name is the key
		c.headers["Authorization"] = "Basic " + c.hide(base64.StdEncoding.EncodeToString([]byte(basic.Username+":"+basic.Password)))
	case auth.APIKey != nil:
		key := *auth.APIKey
		err = config.ExpandAll(&key.Value)
		c.headers[http.CanonicalHeaderKey(key.Header)] = c.hide(key.Value)
	case auth.OAuth != nil:
		c.oauth = new(*auth.OAuth)
		err = config.ExpandAll(&c.oauth.ClientID, &c.oauth.ClientSecret)
		c.hide(c.oauth.ClientSecret)
	}
	return c, err
}

// shortestSecret keeps a value such as "2" from blotting out a response.
const shortestSecret = 4

// hide notes a secret, and returns it without the line end that it may have
// brought from a file.
func (c *credentialSet) hide(secret string) string {
	if secret = strings.TrimSpace(secret); len(secret) >= shortestSecret {
		c.hidden = append(c.hidden, secret, url.QueryEscape(secret), url.PathEscape(secret))
		slices.SortFunc(c.hidden, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
		c.hidden = slices.Compact(c.hidden)
	}
	return secret
}

func (c *credentialSet) withToken(token *oauth2.Token) *credentialSet {
	with := &credentialSet{headers: maps.Clone(c.headers), query: c.query, token: token, hidden: slices.Clone(c.hidden)}
	with.headers["Authorization"] = token.Type() + " " + with.hide(token.AccessToken)
	return with
}

// sign adds the connection's values to a request, in place of the task's own.
func (c *credentialSet) sign(request *http.Request) {
	for name, value := range c.headers {
		request.Header.Set(name, value)
	}
	if host := c.headers["Host"]; host != "" {
		request.Host = host
	}
	if len(c.query) == 0 {
		return
	}
	kept := slices.DeleteFunc(strings.Split(request.URL.RawQuery, "&"), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		name, _ = url.QueryUnescape(name)
		_, ours := c.query[name]
		return ours
	})
	added := url.Values{}
	for name, value := range c.query {
		added.Set(name, value)
	}
	request.URL.RawQuery = joinQuery(strings.Join(kept, "&"), added.Encode())
}

// redact removes the secrets that a server has repeated.
func (c *credentialSet) redact(text string) string {
	for _, secret := range c.hidden {
		text = strings.ReplaceAll(text, secret, "[redacted]")
	}
	return text
}

// redactJSON is redact for compact JSON, which it keeps valid. It sees through escapes.
func (c *credentialSet) redactJSON(value []byte) []byte {
	suspect := func(secret string) bool { return bytes.Contains(value, []byte(secret)) }
	if len(c.hidden) == 0 || (bytes.IndexByte(value, '\\') < 0 && !slices.ContainsFunc(c.hidden, suspect)) {
		return value
	}
	var clean []byte
	copied := 0
	tokens := jsontext.NewDecoder(bytes.NewBuffer(value), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for {
		if kind := tokens.PeekKind(); kind != '"' && kind != '0' {
			if _, err := tokens.ReadToken(); err != nil {
				return append(clean, value[copied:]...)
			}
			continue
		}
		token, _ := tokens.ReadValue() // the JSON is valid
		text := bare(token)
		if redacted := c.redact(text); redacted != text {
			end := int(tokens.InputOffset())
			clean = rawjson.AppendString(append(clean, value[copied:end-len(token)]...), redacted)
			copied = end
		}
	}
}
