package decode

import (
	"bytes"
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/test/registrytest"
	"github.com/pushka-sidecar/pushka/test/testsecure"
)

type fixture struct {
	*registrytest.Registry
	cache    *Registry
	decoders [2]Func
	// log may be read once nothing is decoding.
	log bytes.Buffer
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{Registry: registrytest.Start(t)}
	f.connect(t, config.Registry{URL: f.URL})
	return f
}

func (f *fixture) connect(t *testing.T, cfg config.Registry) {
	var err error
	f.cache, err = NewRegistry(cfg, slog.New(slog.NewTextHandler(&f.log, nil)))
	must(t, err)
	f.decoders = [...]Func{For(config.DecodeRegistry, Key, f.cache), For(config.DecodeRegistry, Value, f.cache)}
}

// decode decodes a value of the topic "orders".
func (f *fixture) decode(ctx context.Context, value []byte, headers ...record.Header) ([]byte, error) {
	json, _, err := f.decoders[Value](ctx, &record.Record{Topic: "orders", Value: value, Headers: headers})
	return json, err
}

// seven registers a schema, and returns a record of it whose JSON is 7.
func (f *fixture) seven() []byte {
	return registrytest.Frame(f.Add(registrytest.Schema{Text: `"int"`}), avroOf(7)...)
}

// awaitOutage starts decoders of seven, and waits for the outage to mention something. finish waits for their results.
func (f *fixture) awaitOutage(ctx context.Context, t *testing.T, mention string) (finish func() error) {
	var group errgroup.Group
	value := f.seven()
	for range 4 {
		group.Go(func() error {
			got, err := f.decode(ctx, value)
			if err == nil && string(got) != "7" {
				return fmt.Errorf("got %s", got)
			}
			return err
		})
	}
	await(t, "an outage about "+mention, func() bool { return strings.Contains(f.cache.Outage(), mention) })
	return group.Wait
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting for " + what)
		}
	}
}

func TestOutageIsWaitedOutAndLoggedOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fault   http.HandlerFunc
		mention string
	}{
		"down":            {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, "schema registry http"},
		"failing":         {registrytest.Answer(500, `{"error_code":50001}`), "status 500"},
		"rate limited":    {registrytest.Answer(429, ""), "status 429"},
		"refusing":        {registrytest.Answer(403, `{"error_code":40301}`), "username and password"},
		"another server":  {registrytest.Answer(404, "<h1>Not Found</h1>"), "decode.registry.url"},
		"another path":    {registrytest.Answer(404, `{"error_code":404}`), "decode.registry.url"},
		"a page for all":  {registrytest.Answer(200, "<html>"), "decode.registry.url"},
		"some other JSON": {registrytest.Answer(200, "{}"), "decode.registry.url"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.Fail(c.fault)
			finish := f.awaitOutage(t.Context(), t, c.mention)
			await(t, "retries", func() bool { return f.Requests.Load() >= 3 })
			f.Fail(nil)
			must(t, finish())
			if log := f.log.String(); strings.Count(log, "level=ERROR") != 1 || !strings.Contains(log, "is back") || f.cache.Outage() != "" {
				t.Errorf("outage %q, log:\n%s", f.cache.Outage(), log)
			}
		})
	}
}

func TestWaitEndsWithTheContextAndBlamesNoSchema(t *testing.T) {
	f := newFixture(t)
	f.connect(t, config.Registry{URL: strings.Replace(f.URL, "//", "//user:hunter2@", 1)})
	f.Fail(registrytest.Answer(503, ""))
	ctx, cancel := context.WithCancel(t.Context())
	finish := f.awaitOutage(ctx, t, "503")
	outage := f.cache.Outage()
	cancel()
	if err := finish(); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	if said := outage + f.log.String(); strings.Contains(said, "hunter2") {
		t.Errorf("the password is in %s", said)
	}
	f.Fail(nil)
	got, err := f.decode(t.Context(), f.seven())
	expect(t, got, err, "7")
}

func TestRecordsThatCanNeverBeDecodedAreNamed(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	frame := func(s registrytest.Schema, data string) []byte { return registrytest.Frame(f.Add(s), []byte(data)...) }
	for want, value := range map[string][]byte{
		"does not begin with a zero byte":     []byte(`{"plain":"json"}`),
		"a schema id":                         {0, 0, 0},
		"Confluent's wire format":             registrytest.Frame(1 << 31),
		"schema 99: the registry does not":    registrytest.Frame(99),
		"not valid Avro":                      frame(registrytest.Schema{Text: `{"type":"nonsense"}`}, ""),
		`"XML", not AVRO`:                     frame(registrytest.Schema{Type: "XML", Text: "<a/>"}, ""),
		"it is not JSON":                      frame(registrytest.Schema{Type: "JSON", Text: "{}"}, "{"),
		"does not decrypt":                    frame(registrytest.Schema{Text: `"null"`, RuleSet: []byte(`{"domainRules":[{"type":"ENCRYPT"}]}`)}, ""),
		`reference "gone": the registry does`: frame(registrytest.Schema{Text: `"gone"`, References: []registrytest.Reference{{Name: "gone", Subject: "gone", Version: 1}}}, ""),
	} {
		got, err := f.decode(t.Context(), value)
		expect(t, got, err, "error: "+want)
	}
}

func TestEachSchemaThatAReplicaLacksForAMomentIsFound(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Fail(func(w http.ResponseWriter, r *http.Request) {
		// A look-up that fails is two requests: with the subject, and without.
		if f.Requests.Load()%3 < 2 {
			registrytest.Answer(404, `{"error_code":40403}`)(w, r)
		} else {
			registrytest.Answer(200, `{"schema":"\"int\""}`)(w, r)
		}
	})
	for id := range 2 {
		got, err := f.decode(t.Context(), registrytest.Frame(1+id, avroOf(7)...))
		expect(t, got, err, "7")
	}
}

func TestCacheIsBoundedAndGarbageDoesNotEmptyIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	first, second := f.seven(), registrytest.Frame(f.Add(registrytest.Schema{Text: `"null"`}))
	decodeBoth := func() {
		for _, value := range [][]byte{first, second} {
			_, err := f.decode(t.Context(), value)
			must(t, err)
		}
	}
	decodeBoth()
	for id := range maxSchemas + 10 {
		got, err := f.decode(t.Context(), registrytest.Frame(100+id))
		expect(t, got, err, "error: does not have it")
	}
	f.Fail(registrytest.Answer(404, `{"error_code":40403}`))
	decodeBoth()

	f.Fail(registrytest.Answer(200, `{"schemaType":"JSON","schema":"{}"}`))
	for id := range maxSchemas + 10 {
		_, err := f.decode(t.Context(), registrytest.Frame(10_000+id, '1'))
		must(t, err)
	}
	if schemas, misses := f.cache.schemas.Len(), f.cache.misses.Len(); schemas != maxSchemas || misses != maxSchemas {
		t.Errorf("%d schemas and %d misses are held", schemas, misses)
	}
}

func TestReferencesAreFollowedOnceEach(t *testing.T) {
	f := newFixture(t)
	base := registrytest.Reference{Name: "base.proto", Subject: "shop/base.proto", Version: 1}
	middle := registrytest.Reference{Name: "middle.proto", Subject: "middle", Version: 1}
	add := func(subject, text string, references ...registrytest.Reference) int {
		return f.Add(registrytest.Schema{Type: "PROTOBUF", Subject: subject, Text: `syntax = "proto3"; ` + text, References: references})
	}
	add(base.Subject, `message Base { int32 n = 1; }`)
	add(middle.Subject, `import "base.proto"; message Middle { Base base = 1; }`, base)
	id := add("top", `import "base.proto"; import "middle.proto"; message Top { Middle middle = 1; Base base = 2; }`, middle, base)
	got, err := f.decode(t.Context(), registrytest.Frame(id, []byte("\x00"+nested(1, nested(1, "\x08\x02")))...))
	expect(t, got, err, `{"middle":{"base":{"n":2}}}`)
}

func TestTLSAndARotatedPassword(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "app" || password != "new" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		f.ServeHTTP(w, r)
	}))
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server.StartTLS()
	defer server.Close()

	f.connect(t, config.Registry{URL: server.URL})
	ctx, cancel := context.WithCancel(t.Context())
	finish := f.awaitOutage(ctx, t, "certificate")
	cancel()
	_ = finish()

	ca, password := filepath.Join(t.TempDir(), "ca"), filepath.Join(t.TempDir(), "password")
	must(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	must(t, os.WriteFile(password, []byte("old"), 0o600))
	f.connect(t, config.Registry{URL: server.URL, Username: config.Secret{Text: "app"}, Password: config.Secret{File: password}, TLS: &config.TLS{CAFile: ca}})
	finish = f.awaitOutage(t.Context(), t, "status 401")
	must(t, os.WriteFile(password, []byte("new\n"), 0o600))
	must(t, finish())
}

// guard puts a server before the registry that refuses the requests which allow does not pass, and returns its URL.
func (f *fixture) guard(t *testing.T, allow func(token string, r *http.Request) bool) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); !ok || !allow(token, r) {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		f.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestARegistryBehindOAuth(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	provider := testsecure.StartProvider(t, "right", time.Hour)
	provider.RequireAudience("schemas")
	var last, revoked atomic.Value
	url := f.guard(t, func(token string, r *http.Request) bool {
		last.Store(token)
		return provider.Accepts(token, "") && revoked.Load() != token &&
			r.Header.Get("Target-Sr-Cluster") == "lsrc-1" && r.Header.Get("Confluent-Identity-Pool-Id") == "pool-1"
	})
	secret := testsecure.File(t, "wrong")
	f.connect(t, config.Registry{URL: url, OIDC: &config.OIDC{
		TokenURL: provider.URL, CAFile: provider.CAFile, ClientID: "pushka", ClientSecret: config.Secret{File: secret}, Audience: "schemas",
		Extensions: map[string]string{"logicalCluster": "lsrc-1", "identityPoolId": "pool-1"},
	}})

	finish := f.awaitOutage(t.Context(), t, "decode.registry.oidc.token_url answered 401")
	must(t, os.WriteFile(secret, []byte("right"), 0o600))
	must(t, finish())
	must(t, f.cache.Check(t.Context()))
	if provider.Issued() != 1 {
		t.Errorf("%d tokens were issued, where one would do", provider.Issued())
	}

	revoked.Store(last.Load())
	must(t, f.cache.Check(t.Context()))
	if provider.Issued() != 2 {
		t.Errorf("%d tokens were issued, after the first was revoked", provider.Issued())
	}
}

func TestABearerTokenIsReadAnewForEachRequest(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	file := testsecure.File(t, "old")
	f.connect(t, config.Registry{URL: f.guard(t, func(token string, _ *http.Request) bool { return token == "new" }), Token: config.Secret{File: file}})
	finish := f.awaitOutage(t.Context(), t, "status 401; check decode.registry.token")
	must(t, os.WriteFile(file, []byte("new\n"), 0o600))
	must(t, finish())
}

func TestCiphertextIsPassedOnWhereTheContractAllowsIt(t *testing.T) {
	f := newFixture(t)
	id := f.Add(registrytest.Schema{Text: `"string"`, RuleSet: []byte(`{"domainRules":[
		{"type":"ENCRYPT","onFailure":"ERROR,NONE"},{"type":"ENCRYPT","disabled":true},{"type":"CEL"}]}`)})
	got, err := f.decode(t.Context(), registrytest.Frame(id, avroOf("c2VjcmV0")...))
	expect(t, got, err, `"c2VjcmV0"`)
}
