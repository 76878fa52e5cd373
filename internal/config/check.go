package config

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Limits on the lengths of lists. They keep the checks between all pairs quick.
const (
	maxSubscriptions = 256
	maxTopics        = 1024
	maxRules         = 256
)

const day = 24 * time.Hour

// section reports problems with the keys below one path.
type section struct {
	r    *report
	path string
}

func (s section) at(key string) section { return section{s.r, join(s.path, key)} }

// refuse reports a problem with the key if bad holds, and returns bad.
func (s section) refuse(bad bool, key, format string, args ...any) bool {
	if bad {
		s.r.add(join(s.path, key), format, args...)
	}
	return bad
}

func (s section) oneOf(key, value string, choices ...string) {
	if slices.Contains(choices, value) {
		return
	}
	shown, list := s.r.show(join(s.path, key), value), strings.Join(choices, ", ")
	switch near := nearest(value, choices); {
	case value == "":
		s.refuse(true, key, "is required; choose from %s", list)
	case near != "":
		s.refuse(true, key, "%s is not one of %s; did you mean %s?", shown, list, near)
	default:
		s.refuse(true, key, "%s is not known; choose from %s", shown, list)
	}
}

func within[T cmp.Ordered](s section, key string, value, least, most T) {
	s.refuse(value < least || value > most, key, "%v is out of range; use %v to %v", value, least, most)
}

func (s section) atMost(key string, count, limit int) bool {
	return !s.refuse(count > limit, key, "has %d entries; the limit is %d", count, limit)
}

func (s section) webURL(key, text string) {
	u, err := url.Parse(text)
	switch {
	case text == "":
		s.refuse(true, key, "is required; give an http:// or https:// URL")
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		s.refuse(true, key, "is not a URL with a host; write one that begins with http:// or https://")
	case u.User != nil:
		s.refuse(true, key, "holds a user or password; give those in the keys beside it, which are never logged")
	}
}

func (c *Config) check(r *report) {
	top := section{r: r}
	c.Kafka.check(top.at("kafka"))
	c.Listen.check(top.at("listen"))
	within(top, "buffer", c.Buffer, 4<<10, 1<<40)
	if r.given("drain_timeout") {
		within(top, "drain_timeout", c.DrainTimeout, time.Millisecond, day)
	}
	within(top, "publish.max_request", c.Publish.MaxRequest, 1<<10, 1<<30)
	for i, topic := range c.Publish.Topics {
		top.topicName(index("publish.topics", i), topic)
	}

	top.refuse(len(c.Subscriptions) == 0, "subscriptions", "is required; list at least one, with topics, group and target.url")
	if !top.atMost("subscriptions", len(c.Subscriptions), maxSubscriptions) {
		return
	}
	for i := range c.Subscriptions {
		c.Subscriptions[i].check(top.at(index("subscriptions", i)))
	}
	if !r.failed() {
		c.checkRivals(top)
		c.checkLoops(top)
	}
}

func (l Listen) check(s section) {
	_, port, ok := splitAddress(l.Metrics)
	s.refuse(!ok, "metrics", "%s is not an address; write HOST:PORT, such as 127.0.0.1:9464, or :9464 for every interface", quote(l.Metrics))

	if path, unix := strings.CutPrefix(l.Control, "unix://"); unix {
		err := checkSocketPath(path)
		s.refuse(err != nil, "control", "%v", err)
		return
	}
	host, _, ok := splitAddress(l.Control)
	s.refuse(!ok || !IsLoopback(host), "control",
		"%s is not a loopback address, and whoever reaches it can discard records; use %s or unix:///PATH", quote(l.Control), DefaultControl)
	s.refuse(l.Control == l.Metrics && port != 0, "control", "is the same as listen.metrics; give each its own port")
}

// IsLoopback never looks a name up: whoever owns a name can point it at this machine.
func IsLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

func splitAddress(address string) (host string, port uint64, ok bool) {
	host, text, err := net.SplitHostPort(address)
	port, ok = parsePort(text)
	return host, port, ok && err == nil && !strings.ContainsAny(host, "/@ ")
}

func (t *TLS) check(s section) {
	if t == nil {
		return
	}
	s.refuse(t.CertFile != "" && t.KeyFile == "", "key_file", "is required with cert_file; name the certificate's private key")
	s.refuse(t.KeyFile != "" && t.CertFile == "", "cert_file", "is required with key_file; name the key's certificate")
	s.refuse(t.InsecureSkipVerify && t.CAFile != "", "insecure_skip_verify", "would ignore ca_file; remove one of the two")
	for key, file := range map[string]string{"ca_file": t.CAFile, "cert_file": t.CertFile, "key_file": t.KeyFile} {
		// Left alone, it would reach the log as the name of a missing file.
		s.refuse(strings.Contains(file, "-----BEGIN"), key, "holds PEM text; put that in a file, and give its path here")
	}
}
