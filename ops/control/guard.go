package control

import (
	"net"
	"net/http"
	"net/url"

	"github.com/pushka-sidecar/pushka/internal/config"
)

// contentPolicy lets the page load its own script and style and ask for the status, and nothing more.
// Requiring trusted types, with none allowed, makes the browser refuse to parse any string as markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// guard keeps web pages out. Loopback stops other machines, but a browser on this one will send
// requests for any site that it has open.
func guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if why := refusal(r); why != "" {
			http.Error(w, why, http.StatusForbidden)
			return
		}
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

func refusal(r *http.Request) string {
	// A site that points its name at loopback is same-origin with us, but its Host gives it away. Any
	// port passes, for port forwarding. No browser reaches a Unix socket, and clients name it as they like.
	_, overUnix := r.Context().Value(http.LocalAddrContextKey).(*net.UnixAddr)
	if !overUnix && !config.IsLoopback((&url.URL{Host: r.Host}).Hostname()) {
		return "the control address answers only to localhost or a loopback address as Host"
	}
	site, origin := r.Header.Get("Sec-Fetch-Site"), r.Header.Get("Origin")
	foreign := site != "" && site != "same-origin" && site != "none" || origin != "" && origin != "http://"+r.Host
	followsLinkToPage := r.Method == http.MethodGet && r.URL.Path == "/" && r.Header.Get("Sec-Fetch-Dest") == "document"
	if foreign && !followsLinkToPage {
		return "the control address refuses cross-origin requests"
	}
	return ""
}
