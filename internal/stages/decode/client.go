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
)

const (
	requestTimeout = 10 * time.Second
	maxAnswer      = 8 << 20
	maxReferences  = 500
	formatJSON     = "JSON"
)

// The registry's error codes for a subject, a version and a schema that it does not have.
const (
	codeNoSubject = 40401
	codeNoVersion = 40402
	codeNoSchema  = 40403
)

// These are about one schema. Every other error of a client is an outage.
var (
	errNotFound = errors.New("the registry does not have it")
	errTooLarge = fmt.Errorf("it has more than %d references", maxReferences)
)

// source is the text of a schema, and the name by which others refer to it.
type source struct{ name, text string }

// client speaks the REST API of Confluent's schema registry.
type client struct {
	cfg  config.Registry
	http *http.Client
	// name is the URL without credentials.
	name string
}

// answer is the union of a registry's answers.
type answer struct {
	Schema     string      `json:"schema"`
	Type       string      `json:"schemaType"`
	References []reference `json:"references"`
	ErrorCode  int         `json:"error_code"`
}

type reference struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int    `json:"version"`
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
	return &client{cfg: cfg, name: u.String(), http: &http.Client{Transport: transport, Timeout: requestTimeout}}, nil
}

// schema returns a schema's format and sources: each one follows those that it refers to, so it is the last.
func (c *client) schema(ctx context.Context, id int32) (string, []source, error) {
	root, err := c.get(ctx, fmt.Sprintf("/schemas/ids/%d", id), codeNoSchema)
	if err != nil {
		return "", nil, err
	}
	var (
		sources []source
		seen    = map[string]bool{}
		follow  func(name string, a *answer) error
	)
	follow = func(name string, a *answer) error {
		for _, ref := range a.References {
			if seen[ref.Name] {
				continue
			}
			if seen[ref.Name] = true; len(seen) > maxReferences {
				return errTooLarge
			}
			path := fmt.Sprintf("/subjects/%s/versions/%d?deleted=true", url.PathEscape(ref.Subject), ref.Version)
			referred, err := c.get(ctx, path, codeNoSubject, codeNoVersion, codeNoSchema)
			if err != nil {
				return fmt.Errorf("its reference %.200q: %w", ref.Name, err)
			}
			if err := follow(ref.Name, referred); err != nil {
				return err
			}
		}
		sources = append(sources, source{name, a.Schema})
		return nil
	}
	// JSON describes itself.
	if root.Type != formatJSON {
		err = follow(fmt.Sprintf("schema-%d", id), root)
	}
	return root.Type, sources, err
}

// get takes only a 404 with one of the given codes for errNotFound: a wrong URL answers 404 too.
func (c *client) get(ctx context.Context, path string, missing ...int) (*answer, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimRight(c.cfg.URL, "/")+path, nil)
	if err != nil {
		return nil, withoutURL(err)
	}
	req.Header.Set("Accept", "application/vnd.schemaregistry.v1+json, application/json")
	if err := c.authorize(req); err != nil {
		return nil, err
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, withoutURL(err)
	}
	defer resp.Body.Close()
	var a answer
	err = json.NewDecoder(io.LimitReader(resp.Body, maxAnswer)).Decode(&a)
	switch status := resp.StatusCode; {
	case status == http.StatusOK && err == nil && a.Schema != "":
		return &a, nil
	case status == http.StatusNotFound && slices.Contains(missing, a.ErrorCode):
		return nil, errNotFound
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return nil, fmt.Errorf("GET %s: status %d; check decode.registry.username and password, and their right to read schemas", path, status)
	case status < http.StatusInternalServerError && status != http.StatusTooManyRequests:
		return nil, fmt.Errorf("GET %s: status %d, but not a schema registry's answer; check decode.registry.url", path, status)
	}
	return nil, fmt.Errorf("GET %s: status %d", path, resp.StatusCode)
}

func (c *client) authorize(req *http.Request) error {
	if !c.cfg.Username.IsSet() {
		return nil
	}
	username, err := c.cfg.Username.Read()
	if err != nil {
		return err
	}
	password, err := c.cfg.Password.Read()
	req.SetBasicAuth(username, password)
	return err
}

// withoutURL keeps the credentials that a URL may hold out of an error.
func withoutURL(err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return wrapper.Err
	}
	return err
}
