package decode

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// confluentAPI speaks the REST API of Confluent's schema registry, which Karapace, Redpanda and Apicurio serve too.
type confluentAPI struct {
	*client
	base string
}

// confluentSchema is the API's answer for a schema.
type confluentSchema struct {
	Text string `json:"schema"`
	Type string `json:"schemaType"`
	// Subject includes the context. Confluent's registry gives it from version 8, and never for a GUID.
	Subject    string `json:"subject"`
	GUID       string `json:"guid"`
	References []struct {
		Name    string `json:"name"`
		Subject string `json:"subject"`
		Version int    `json:"version"`
	} `json:"references"`
	RuleSet struct {
		Domain   []contractRule `json:"domainRules"`
		Encoding []contractRule `json:"encodingRules"`
	} `json:"ruleSet"`
}

// contractRule is a rule of a schema's data contract.
type contractRule struct {
	Type     string `json:"type"`
	Disabled bool   `json:"disabled"`
	// OnFailure is one action, or those for writers and for readers with a comma between.
	OnFailure string `json:"onFailure"`
}

// needsKey reports whether Confluent's deserializers fail without the key, and do not pass ciphertext on.
func (r contractRule) needsKey() bool {
	return strings.HasPrefix(r.Type, "ENCRYPT") && !r.Disabled && !strings.HasSuffix(r.OnFailure, "NONE")
}

func (c confluentAPI) fetch(ctx context.Context, a address) (fetched, error) {
	root, err := c.find(ctx, a)
	if err != nil {
		return fetched{}, err
	}
	if slices.ContainsFunc(slices.Concat(root.RuleSet.Domain, root.RuleSet.Encoding), contractRule.needsKey) {
		return fetched{}, errEncrypted
	}
	if root.Type == typeJSON {
		root.References = nil
	}
	if root.Subject == "" && len(root.References) > 0 {
		if root.Subject, err = c.locate(ctx, a); err != nil {
			return fetched{}, err
		}
	}
	sources, err := c.document(root).sources(ctx)
	return fetched{schemaType: root.Type, guid: root.GUID, sources: sources}, err
}

func (c confluentAPI) find(ctx context.Context, a address) (confluentSchema, error) {
	switch {
	case a.kind == byGUID:
		s, err := c.schema(ctx, "/schemas/guids/"+a.String())
		s.GUID = a.String()
		return s, err
	case a.kind == byContentHash, a.kind == byVersion, a.id > math.MaxInt32:
		return confluentSchema{}, fmt.Errorf("%w; if it is Apicurio's, end decode.registry.url with /apis/registry/v3", errNotFound)
	}
	path := fmt.Sprintf("/schemas/ids/%d", a.id)
	s, err := c.schema(ctx, path+subjectQuery(a))
	if errors.Is(err, errNotFound) || errors.Is(err, errForeign) {
		// The subject is a guess: producers may name theirs after the record. Confluent's registry then looks
		// in the default context by itself, but others answer that they have no such schema.
		return c.schema(ctx, path)
	}
	return s, err
}

func subjectQuery(a address) string {
	if a.topic == "" {
		return ""
	}
	return "?subject=" + url.QueryEscape(a.subject())
}

func (c confluentAPI) schema(ctx context.Context, path string) (s confluentSchema, err error) {
	if err = c.getJSON(ctx, c.base, path, &s); err == nil && s.Text == "" {
		err = foreign(path, http.StatusOK)
	}
	return s, err
}

// document looks a reference up in the context of the schema that has it, unless it names one.
func (c confluentAPI) document(s confluentSchema) document {
	d := document{text: s.Text}
	for _, ref := range s.References {
		subject := ref.Subject
		if contextOf(subject) == "" {
			subject = contextOf(s.Subject) + subject
		}
		d.references = append(d.references, reference{ref.Name, func(ctx context.Context) (document, error) {
			referred, err := c.schema(ctx, fmt.Sprintf("/subjects/%s/versions/%d?deleted=true", url.PathEscape(subject), ref.Version))
			// The registry looks in every context for a subject that names none, and then says where it found it.
			if contextOf(referred.Subject) == "" {
				referred.Subject = subject
			}
			return c.document(referred), err
		}})
	}
	return d
}

// contextOf returns the ":.eu:" of ":.eu:orders-value". It is empty if the subject names no context.
func contextOf(subject string) string {
	if rest, ok := strings.CutPrefix(subject, ":."); ok {
		if name, _, ok := strings.Cut(rest, ":"); ok {
			return ":." + name + ":"
		}
	}
	return ""
}

// locate finds the context of a schema whose answer did not give it. It is empty for the default context.
func (c confluentAPI) locate(ctx context.Context, a address) (string, error) {
	if strings.Contains(c.base, "/contexts/") {
		return "", nil // the registry puts every request into the URL's context
	}
	if a.kind != byGUID {
		return c.contextOfID(ctx, a)
	}
	// A GUID is a hash of the schema's text and references, so several contexts may have it.
	var places []struct {
		Context string `json:"context"`
		ID      int64  `json:"id"`
	}
	if err := c.getIfServed(ctx, "/schemas/guids/"+a.String()+"/ids", &places); err != nil {
		return "", err
	}
	only := ""
	for _, place := range places {
		name := ""
		if trimmed := strings.Trim(place.Context, ":."); trimmed != "" {
			name = ":." + trimmed + ":"
		}
		if len(places) == 1 {
			only = name
		} else if name != "" {
			a.id = place.ID
			if found, err := c.contextOfID(ctx, a); err != nil || found == name {
				return found, err
			}
		}
	}
	return only, nil
}

// contextOfID returns the context in which the topic's subject has the schema with this id.
func (c confluentAPI) contextOfID(ctx context.Context, a address) (string, error) {
	var versions []struct {
		Subject string `json:"subject"`
	}
	err := c.getIfServed(ctx, fmt.Sprintf("/schemas/ids/%d/versions%s", a.id, subjectQuery(a)), &versions)
	for _, version := range versions {
		if name := contextOf(version.Subject); name+a.subject() == version.Subject {
			return name, nil
		}
	}
	return "", err
}

// getIfServed leaves into as it is where the registry does not offer the path. Such a one has no contexts, or
// keeps them from this client.
func (c confluentAPI) getIfServed(ctx context.Context, path string, into any) error {
	err := c.getJSON(ctx, c.base, path, into)
	if errors.Is(err, errNotFound) || errors.Is(err, errForeign) || errors.Is(err, errForbidden) {
		return nil
	}
	return err
}
