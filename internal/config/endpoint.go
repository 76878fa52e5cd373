package config

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"
)

// maxSocketPath is what fits a sockaddr_un on Linux.
const maxSocketPath = 107

// Endpoint is a target's URL, taken apart.
type Endpoint struct {
	GRPC, TLS bool
	// Network is "tcp" or "unix", and Address is host:port or the socket's path.
	Network, Address string
	// Path is what HTTP requests ask for, escaped and with its query; at least "/". It is empty for gRPC.
	Path string
}

// Endpoint takes apart a URL that Load has accepted.
func (t Target) Endpoint() Endpoint {
	e, _ := parseEndpoint(t.URL)
	return e
}

// parseEndpoint never repeats the URL in its errors, for it may hold a password or a token.
func parseEndpoint(text string) (Endpoint, error) {
	scheme, rest, _ := strings.Cut(text, "://")
	scheme = strings.ToLower(scheme)
	e := Endpoint{GRPC: strings.HasPrefix(scheme, "grpc"), TLS: scheme == "grpcs" || scheme == "https", Network: "tcp"}
	switch scheme {
	case "grpc", "grpcs", "http", "https":
		return e.overTCP(text)
	case "grpc+unix", "http+unix":
		return e.overUnix(rest)
	}
	return Endpoint{}, errors.New("must begin with grpc://, grpcs://, http://, https://, grpc+unix:// or http+unix://, " +
		"as in grpc://127.0.0.1:50051")
}

func (e Endpoint) overTCP(text string) (Endpoint, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Hostname() == "":
		return e, errors.New("is not a URL with a host; write one such as http://127.0.0.1:8080/records")
	case u.User != nil:
		return e, errors.New("holds a user or password; give those in target.headers or target.token, which are never logged")
	case e.GRPC && u.RequestURI() != "/":
		return e, errors.New("has a path, but gRPC's methods are fixed; write only the host and port")
	case e.GRPC && !e.TLS && u.Port() == "":
		return e, errors.New("has no port; add one, as in grpc://127.0.0.1:50051")
	case strings.ContainsAny(text, " #"):
		return e, errors.New("holds a space or #; write them as %20 and %23")
	}
	port := cmp.Or(u.Port(), map[bool]string{false: "80", true: "443"}[e.TLS])
	if n, ok := parsePort(port); !ok || n == 0 {
		return e, errors.New("has a port out of range; use 1 to 65535")
	}
	e.Address = net.JoinHostPort(u.Hostname(), port)
	if !e.GRPC {
		e.Path = u.RequestURI()
	}
	return e, nil
}

func (e Endpoint) overUnix(rest string) (Endpoint, error) {
	e.Network, e.Address = "unix", rest
	if !e.GRPC {
		var path string
		e.Address, path, _ = strings.Cut(rest, ":")
		if e.Path = cmp.Or(path, "/"); !isRequestPath(e.Path) {
			return e, errors.New("has no valid path after the socket; write it as http+unix:///run/app.sock:/records")
		}
	}
	return e, checkSocketPath(e.Address)
}

func checkSocketPath(path string) error {
	switch {
	case !strings.HasPrefix(path, "/") || path == "/" || strings.ContainsRune(path, 0):
		return errors.New("needs the socket's absolute path, and so three slashes, as in unix:///run/app.sock")
	case len(path) > maxSocketPath:
		return errors.New("has a socket path over " + strconv.Itoa(maxSocketPath) + " bytes, which the system refuses; use a shorter one")
	}
	return nil
}

func isRequestPath(path string) bool {
	_, err := url.ParseRequestURI(path)
	return err == nil && strings.HasPrefix(path, "/") && !strings.ContainsAny(path, " #")
}

func parsePort(text string) (uint64, bool) {
	n, err := strconv.ParseUint(text, 10, 16)
	return n, err == nil
}

// PublicURL returns a valid target URL without its query, which may hold a key.
func PublicURL(targetURL string) string {
	public, _, _ := strings.Cut(targetURL, "?")
	return public
}
