package registrytest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
)

// ServeApicurio adds version "v2" or "v3" of Apicurio's own API. There, a schema's id is its content id, its global id
// is one more, and a subject "shop/money" is the artifact money in the group shop.
func (r *Registry) ServeApicurio(version string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.apicurio = version
}

func (r *Registry) routeApicurio(mux *http.ServeMux) {
	if r.apicurio == "" {
		return
	}
	route := func(path, content string, match func(Schema, *http.Request) bool) {
		serve := func(write func(http.ResponseWriter, *http.Request, Schema)) http.HandlerFunc {
			return func(w http.ResponseWriter, req *http.Request) {
				if found := r.where(func(s Schema) bool { return match(s, req) }); len(found) > 0 {
					write(w, req, found[0])
				} else {
					Answer(http.StatusNotFound, `{"name":"ArtifactNotFoundException"}`)(w, req)
				}
			}
		}
		path = "GET /apis/registry/" + r.apicurio + path
		mux.HandleFunc(path+content, serve(r.writeContent))
		mux.HandleFunc(path+"/references", serve(writeReferences))
	}
	route("/ids/contentIds/{id}", "", func(s Schema, req *http.Request) bool { return strconv.Itoa(s.ID) == req.PathValue("id") })
	route("/ids/globalIds/{id}", "", func(s Schema, req *http.Request) bool { return strconv.Itoa(s.ID+1) == req.PathValue("id") })
	route("/ids/contentHashes/{hash}", "", func(s Schema, req *http.Request) bool { return fmt.Sprintf("%x", s.GUID()) == req.PathValue("hash") })
	route("/groups/{group}/artifacts/{artifact}/versions/{version}", map[string]string{"v3": "/content"}[r.apicurio], func(s Schema, req *http.Request) bool {
		group, artifact := coordinates(s.Subject)
		return cmp.Or(group, "default") == req.PathValue("group") && artifact == req.PathValue("artifact") && strconv.Itoa(s.Version) == req.PathValue("version")
	})
}

func coordinates(subject string) (group, artifact string) {
	if group, artifact, ok := strings.Cut(subject, "/"); ok {
		return group, artifact
	}
	return "", subject
}

func (r *Registry) writeContent(w http.ResponseWriter, req *http.Request, s Schema) {
	if r.apicurio == "v3" && req.URL.Query().Get("returnArtifactType") == "true" {
		w.Header().Set("X-Registry-ArtifactType", cmp.Or(s.Type, "AVRO"))
	}
	_, _ = w.Write([]byte(s.Text))
}

func writeReferences(w http.ResponseWriter, _ *http.Request, s Schema) {
	references := []map[string]string{}
	for _, ref := range s.References {
		group, artifact := coordinates(ref.Subject)
		references = append(references, map[string]string{"name": ref.Name, "groupId": group, "artifactId": artifact, "version": strconv.Itoa(ref.Version)})
	}
	_ = json.NewEncoder(w).Encode(references)
}
