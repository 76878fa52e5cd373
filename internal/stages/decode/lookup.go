package decode

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"

	"github.com/pushka-sidecar/pushka/internal/config"
)

// apicurioURL matches the URL of Apicurio's own API, and of its Confluent-compatible one.
var apicurioURL = regexp.MustCompile(`^(.*)/apis/(registry|ccompat)/(v\d+)$`)

// lookup sends each address to the API that knows its kind of id.
type lookup struct {
	// confluent is nil if the URL is that of Apicurio's own API.
	confluent *confluentAPI
	// apicurio has the versions of that API to try. It is empty unless the URL shows that the registry is Apicurio.
	apicurio []apicurioAPI
	// shortID and longID are what an id of four and of eight bytes in a prefix is to Apicurio.
	shortID, longID idKind
}

func newLookup(c *client) *lookup {
	base := strings.TrimRight(c.cfg.URL, "/")
	// The kinds are those that Apicurio's serializers write by default: content ids of four bytes in version 3,
	// and global ids of eight in version 2.
	l := &lookup{confluent: &confluentAPI{c, base}, shortID: byID, longID: byGlobalID}
	match := apicurioURL.FindStringSubmatch(base)
	if match == nil {
		return l
	}
	server, api, version := match[1], match[2], match[3]
	switch {
	case api == "ccompat":
		l.apicurio = []apicurioAPI{newApicurioAPI(c, server, "v3"), newApicurioAPI(c, server, "v2")}
	case version == "v2":
		l.confluent, l.apicurio, l.shortID = nil, []apicurioAPI{newApicurioAPI(c, server, version)}, byGlobalID
	default:
		l.confluent, l.apicurio, l.shortID = nil, []apicurioAPI{newApicurioAPI(c, server, version)}, byContentID
	}
	switch c.cfg.ApicurioID {
	case config.GlobalID:
		l.shortID, l.longID = byGlobalID, byGlobalID
	case config.ContentID:
		l.shortID, l.longID = byContentID, byContentID
	}
	return l
}

// fetch asks once. An error is an outage unless isAboutOneSchema says otherwise.
func (l *lookup) fetch(ctx context.Context, a address) (fetched, error) {
	f, err := l.route(ctx, a)
	// Any record may look as if it had a GUID, or have a name that the registry refuses. That must not pass for
	// an outage of a registry that answers, or the record would stop the subscription.
	if a.text != "" && errors.Is(err, errForeign) && l.check(ctx, a.kind) == nil {
		return f, fmt.Errorf("%w, or does not know that kind of id", errNotFound)
	}
	return f, err
}

// check asks the API that serves a kind of id for an id that no schema has, so that the answer does not depend on
// the right to read someone else's.
func (l *lookup) check(ctx context.Context, kind idKind) error {
	probe := address{kind: byID, id: math.MaxInt32}
	if kind > byGUID {
		probe.kind = byContentID
	}
	if _, err := l.route(ctx, probe); !isAboutOneSchema(err) {
		return err
	}
	return nil
}

func (l *lookup) route(ctx context.Context, a address) (f fetched, err error) {
	switch a.kind {
	case byID:
		a.kind = l.shortID
	case byLongID:
		a.kind = l.longID
	}
	// Any other registry has one kind of id, whichever serializer wrote it.
	if len(l.apicurio) == 0 || l.confluent != nil && a.kind <= byGUID {
		return l.confluent.fetch(ctx, a)
	}
	for _, api := range l.apicurio {
		if f, err = api.fetch(ctx, a); !errors.Is(err, errForeign) {
			return f, err
		}
	}
	return f, fmt.Errorf("Apicurio's own API, under /apis/registry: %w", err) //nolint:staticcheck // It begins with a name.
}
