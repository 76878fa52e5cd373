package decode

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/config/tlsfiles"
	"github.com/pushka-sidecar/pushka/internal/oauth"
)

const (
	requestTimeout = 10 * time.Second
	maxAnswer      = 8 << 20
)

var (
	// errForeign is about an answer that no registry gives to a path that it serves.
	errForeign   = errors.New("not a schema registry's answer; check decode.registry.url")
	errForbidden = errors.New("status 403")
)

// client makes requests to a registry, with its credentials.
type client struct {
	cfg    config.Registry
	http   *http.Client
	tokens *oauth.Cache // nil without oidc
	// name is the URL without credentials.
	name string
}

func newClient(cfg config.Registry) (*client, error) {
	u, err := url.Parse(cfg.URL)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("url must begin with http:// or https:// and a host")
	}
	// Requests come in rare bursts, so connections close by themselves, and the client needs no closing.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Second}
	if u.Scheme == "https" {
		if transport.TLSClientConfig, err = tlsfiles.Client(cfg.TLS, u.Hostname()); err != nil {
			return nil, err
		}
	}
	u.User = nil
	c := &client{cfg: cfg, name: u.String(), http: &http.Client{Transport: transport, Timeout: requestTimeout}}
	if cfg.OIDC != nil {
		grant, err := oauth.NewGrant(cfg.OIDC, "decode.registry.oidc")
		if err != nil {
			return nil, err
		}
		c.tokens = oauth.NewCache(grant)
	}
	return c, nil
}

// answer is a registry's answer to a GET.
type answer struct {
	status int
	header http.Header
	body   []byte
}

// get returns an answer of status 200. It returns errNotFound only if the registry says so in its own words,
// because a wrong URL answers 404 too.
func (c *client) get(ctx context.Context, base, path string) (answer, error) {
	a, token, err := c.send(ctx, base+path, "")
	if err == nil && a.status == http.StatusUnauthorized && c.tokens != nil {
		// A token may be revoked before it expires.
		a, _, err = c.send(ctx, base+path, token)
	}
	switch {
	case err != nil, a.status == http.StatusOK:
		return a, err
	case a.status == http.StatusNotFound && saysNotFound(a.body):
		return a, errNotFound
	case a.status == http.StatusUnauthorized:
		return a, fmt.Errorf("GET %s: status %d; check decode.registry.%s", path, a.status, c.credentials())
	case a.status == http.StatusForbidden:
		return a, fmt.Errorf("GET %s: %w; check the right to read schemas, and decode.registry.%s", path, errForbidden, c.credentials())
	case a.status == http.StatusTooManyRequests, a.status == http.StatusRequestTimeout,
		a.status >= http.StatusInternalServerError && a.status != http.StatusNotImplemented:
		return a, fmt.Errorf("GET %s: status %d", path, a.status)
	}
	return a, foreign(path, a.status)
}

func (c *client) getJSON(ctx context.Context, base, path string, into any) error {
	a, err := c.get(ctx, base, path)
	if err == nil && json.Unmarshal(a.body, into) != nil {
		return foreign(path, a.status)
	}
	return err
}

func foreign(path string, status int) error {
	return fmt.Errorf("GET %s: status %d, but %w", path, status, errForeign)
}

func saysNotFound(body []byte) bool {
	// Confluent's codes are for a subject, a version and a schema. Apicurio gives the name of an exception.
	const noSubject, noVersion, noSchema = 40401, 40402, 40403
	var problem struct {
		Code int    `json:"error_code"`
		Name string `json:"name"`
	}
	_ = json.Unmarshal(body, &problem) // any other body says nothing
	thing, isException := strings.CutSuffix(problem.Name, "NotFoundException")
	return slices.Contains([]int{noSubject, noVersion, noSchema}, problem.Code) || isException && thing != ""
}

// send makes one request, and returns the token that it used. It does not use the refused one.
func (c *client) send(ctx context.Context, address, refused string) (a answer, token string, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return a, "", withoutURL(err)
	}
	// Apicurio serves a schema in its own media type.
	req.Header.Set("Accept", "application/vnd.schemaregistry.v1+json, application/json, */*;q=0.1")
	if token, err = c.authorize(req, refused); err != nil {
		return a, "", err
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return a, "", withoutURL(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	return answer{resp.StatusCode, resp.Header, body}, token, err
}

func (c *client) authorize(req *http.Request, refused string) (token string, err error) {
	switch {
	case c.tokens != nil:
		token, err = c.tokens.Token(req.Context(), refused)
		for extension, value := range c.cfg.OIDC.Extensions {
			req.Header.Set(config.RegistryExtensionHeaders[extension], value)
		}
	case c.cfg.Token.IsSet():
		token, err = c.cfg.Token.Require("decode.registry.token")
	case c.cfg.Username.IsSet():
		username, usernameErr := c.cfg.Username.Read()
		password, passwordErr := c.cfg.Password.Read()
		req.SetBasicAuth(username, password)
		return "", errors.Join(usernameErr, passwordErr)
	default:
		return "", nil
	}
	req.Header.Set("Authorization", "Bearer "+token)
	return token, err
}

// credentials names the settings to look at when the registry refuses a request.
func (c *client) credentials() string {
	switch {
	case c.tokens != nil:
		return "oidc's scope, audience and extensions"
	case c.cfg.Token.IsSet():
		return "token"
	case c.cfg.Username.IsSet():
		return "username and password"
	}
	return "username and password, token or oidc"
}

// withoutURL keeps the credentials that a URL may hold out of an error.
func withoutURL(err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return wrapper.Err
	}
	return err
}
