package config

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

const full = `
functions:
  resize:
    command: [sleep, 1.10]
    mode: Lines
    processes: 16
    rate: 100/m
    timeout: 90
    env: {THREADS: 4, DEBUG: true}
  far:
    aws: {region: eu-west-1}
connections:
  api:
    allow: [https://api.example.com/v1/]
    auth:
      bearer: ${API_TOKEN}
resources:
  arn:aws:states:::sns:publish: resize
users:
  ann:
    access_key: ann
    secretKey: ${ANN_SECRET}
    admin: true
    buckets: {profile: ann}
limits:
  payloadBytes: 1 MiB
  redriveWindow: 30d
tls: {cert: c.pem, key: k.pem}
`

func TestLoad(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "maprun.yaml")
	if _, err := Load(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("with no file: %v", err)
	}
	want := &Config{
		Dir: dir,
		Functions: map[string]Function{
			"resize": {Command: []string{"sleep", "1.10"}, Mode: ModeLines, Processes: 16, Rate: "100/m", Timeout: 90 * time.Second,
				Env: map[string]string{"THREADS": "4", "DEBUG": "true"}, Dir: dir},
			"far": {AWS: &Lambda{Region: "eu-west-1"}},
		},
		Connections: map[string]Connection{"api": {Allow: []string{"https://api.example.com/v1/"}, Auth: Auth{Bearer: "${API_TOKEN}"}}},
		Resources:   map[string]string{"arn:aws:states:::sns:publish": "resize"},
		Users:       map[string]User{"ann": {AccessKey: "ann", SecretKey: "${ANN_SECRET}", Admin: true, Buckets: &Credentials{Profile: "ann"}}},
		Limits:      Limits{PayloadBytes: 1 << 20, RedriveWindow: 30 * 24 * time.Hour},
		TLS:         TLS{Cert: filepath.Join(dir, "c.pem"), Key: filepath.Join(dir, "k.pem")},
	}
	for _, text := range []string{full, "\uFEFF" + strings.ReplaceAll(full, "\n", "\r\n")} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := Load(path); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v\nwant %+v", got, err, want)
		}
	}

	stored, _ := json.Marshal(want.Functions)
	var read map[string]Function
	if err := json.Unmarshal(stored, &read); err != nil || !reflect.DeepEqual(read, want.Functions) {
		t.Errorf("functions came back from %s as %+v, %v", stored, read, err)
	}
}

func TestEmptyConfigHasTheDefaults(t *testing.T) {
	for _, text := range []string{"", "# nothing\n", "functions:\nlimits:\n", "{}"} {
		c, err := parse("maprun.yaml", "/", []byte(text))
		if err != nil || c.PayloadBytes() != 16<<20 || c.RedriveWindow() != 14*24*time.Hour {
			t.Errorf("%q: %+v, %v", text, c, err)
		}
	}
}

func TestFaultsAreNamedAndPlaced(t *testing.T) {
	const f = "functions:\n  f:\n    command: [cat]\n    "
	const c = "connections:\n  c:\n    allow: [https://a.example]\n    "
	for text, want := range map[string]string{
		"\nfunction: {}":                          "maprun.yaml:2:1: function: unknown field; the fields here are functions, connections",
		f + "proceses: 2":                         "maprun.yaml:4:5: functions.f.proceses: unknown field",
		f + "mode: line":                          `:4:5: functions.f.mode: "line" is not a mode`,
		f + "processes: 0":                        "functions.f.processes: \"0\" is not a whole number of 1 or more",
		f + "rate: 50":                            "like 50/s",
		f + "timeout: soon":                       "functions.f.timeout: \"soon\" is not a length of time",
		f + "placeholders: true":                  "maprun map",
		f + "aws: {}":                             "not both",
		f + "env: [A]":                            "functions.f.env: must be a set of name: value lines",
		f + "env: {A: }":                          "functions.f.env.A: has no value",
		f + "Command: [ls]":                       ":4:5: functions.f.Command: duplicate",
		"functions: {f: {command: cat file}}":     "must be a list",
		"functions: {f: {mode: lines}}":           "add command",
		"functions: {f: }":                        "add command",
		"functions: {'a:b': {command: [cat]}}":    "just the name",
		"connections: {c: {}}":                    "list the URLs",
		"connections: {c: {allow: [a.example]}}":  "connections.c.allow.0: not a whole URL",
		"connections: {c: {allow: ['http://*']}}": "no wildcard",
		c + "auth: hunter2":                       "must be a set of fields: bearer, basic",
		c + "auth: {bearer: hunter2, basic: {}}":  "only one",
		"users: {a: {accessKey: k}}":              "secretKey",
		"users: {a: {admin: hunter2}}":            "true or false",
		"limits: {payloadBytes: 2GiB}":            "1GiB",
		"tls: {cert: c.pem}":                      "both cert and key",
		"[1]":                                     "must be a set of fields",

		"connections: {c: {allow: ['https://me:hunter2@a.example']}}":                      "may not hold a user",
		"users: {a: {accessKey: k, secretKey: s}, b: {accessKey: k, secretKey: s}}":        "same key",
		"users: {a: {accessKey: k, secretKey: s, buckets: {accessKey: k, profile: mine}}}": "or profile",
	} {
		_, err := parse("maprun.yaml", "/", []byte(text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q:\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestExpand(t *testing.T) {
	t.Setenv("CONFIG_TEST_A", "${x}")
	t.Setenv("CONFIG_TEST_EMPTY", "")
	if got, err := Expand("a$b ${CONFIG_TEST_A} $${CONFIG_TEST_A} $$"); got != "a$b ${x} ${CONFIG_TEST_A} $$" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	if _, _, err := (User{SecretKey: "${CONFIG_TEST_EMPTY}"}).Keys(); err == nil || !strings.Contains(err.Error(), "CONFIG_TEST_EMPTY") {
		t.Errorf("with an empty variable: %v", err)
	}
	if _, err := new(Config).UserCredentials("ann"); !errors.Is(err, ErrNoCredentials) {
		t.Errorf("with no credentials: %v", err)
	}
}

func TestParseRate(t *testing.T) {
	for text, want := range map[string]float64{
		"50/s": 50, "120/m": 2, "7200 / Hour": 2, "0.5/sec": 0.5, "20/10s": 2, "0/s": 0, "-1/s": 0, "5/0s": 0, "5/": 0, "NaN/s": 0,
	} {
		if got, err := ParseRate(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: %v, %v; want %v", text, got, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(full))
	f.Fuzz(func(t *testing.T, data []byte) {
		if c, err := parse("maprun.yaml", "/", data); err == nil && (c.Validate() != nil || c.PayloadBytes() < 1 || c.RedriveWindow() <= 0) {
			t.Errorf("accepted %+v", c)
		}
	})
}
