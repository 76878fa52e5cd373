package decode

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
)

// apicurioAPI speaks version 2 or 3 of Apicurio Registry's own REST API. Its Confluent-compatible API will not do
// for its own serializers' records: that knows only one of its two kinds of id, and no groups.
type apicurioAPI struct {
	*client
	base string
	// content is what follows a version's path to give its text.
	content string
}

func newApicurioAPI(c *client, server, version string) apicurioAPI {
	api := apicurioAPI{client: c, base: server + "/apis/registry/" + version}
	if version != "v2" {
		api.content = "/content"
	}
	return api
}

// artifactVersion is a schema's coordinates, as a reference or a record's headers give them.
type artifactVersion struct {
	Name     string `json:"name"`
	Group    string `json:"groupId"`
	Artifact string `json:"artifactId"`
	Version  string `json:"version"`
}

func (v artifactVersion) path() string {
	return fmt.Sprintf("/groups/%s/artifacts/%s/versions/%s",
		url.PathEscape(cmp.Or(v.Group, "default")), url.PathEscape(v.Artifact), url.PathEscape(v.Version))
}

// fetch takes an address of one of Apicurio's kinds, other than byLongID.
func (c apicurioAPI) fetch(ctx context.Context, a address) (fetched, error) {
	var path, content string
	switch a.kind {
	case byGlobalID:
		path, content = "/ids/globalIds/"+a.String(), "?returnArtifactType=true"
	case byContentID:
		path = "/ids/contentIds/" + a.String()
	case byContentHash:
		path = "/ids/contentHashes/" + a.text
	case byVersion:
		path, content = a.text, c.content
	default:
		return fetched{}, errNotFound
	}
	root, schemaType, err := c.document(ctx, path, content)
	if err != nil {
		return fetched{}, err
	}
	if schemaType = cmp.Or(schemaType, typeOfText(root.text)); schemaType == typeJSON {
		root.references = nil
	}
	sources, err := root.sources(ctx)
	return fetched{schemaType: schemaType, sources: sources, apicurio: true}, err
}

// document reads the schema at a path, and its type if the registry gives it.
func (c apicurioAPI) document(ctx context.Context, path, content string) (d document, schemaType string, err error) {
	a, err := c.get(ctx, c.base, path+content)
	if err != nil {
		return d, "", err
	}
	// This also tells a registry from a server that answers every path with a page.
	var references []artifactVersion
	if err := c.getJSON(ctx, c.base, path+"/references", &references); err != nil && !errors.Is(err, errNotFound) {
		return d, "", err
	}
	d.text = string(a.body)
	for _, ref := range references {
		d.references = append(d.references, reference{ref.Name, func(ctx context.Context) (document, error) {
			referred, _, err := c.document(ctx, ref.path(), c.content)
			return referred, err
		}})
	}
	return d, a.header.Get("X-Registry-ArtifactType"), nil
}

// typeOfText tells the type of a schema by its syntax, because Apicurio keeps no type with a content id.
func typeOfText(text string) string {
	var schema any
	if json.Unmarshal(standardJSON([]byte(text)), &schema) != nil {
		return typeProtobuf
	}
	if isAvroSyntax(schema) {
		return typeAvro
	}
	return typeJSON
}

func isAvroSyntax(schema any) bool {
	switch schema := schema.(type) {
	case string, []any:
		return true
	case map[string]any:
		name, _ := schema["type"].(string)
		_, known := avroKinds[name]
		if _, declared := schema["$schema"]; declared || !known {
			return false
		}
		return name != "array" || isAvroSyntax(schema["items"])
	}
	return false
}
