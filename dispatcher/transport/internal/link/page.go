package link

import (
	"bytes"
	"html"
	"regexp"
	"strings"
)

var (
	// pageStart is how a whole HTML document begins, which may be after a licence or XHTML's declaration.
	pageStart = regexp.MustCompile(`(?is)^\x{FEFF}?(?:\s|<!--.*?-->|<\?xml[^>]*>)*<(?:!doctype\s+html|html|head|body)[\s>]`)
	// markup is a tag, or an element that a browser does not show. A page may be cut short within either.
	markup = regexp.MustCompile(`(?is)<(title|style|script)\b.*?(</(title|style|script)>|$)|<[^>]*>?`)
)

// IsPage reports whether a body is an HTML document. Content-Type does not tell: Express and Flask give
// text/html to any text, such as "ok".
func IsPage(body []byte) bool { return bytes.IndexByte(body, '<') >= 0 && pageStart.Match(body) }

// Readable returns the text of a body that is a web framework's error page, whose markup would fill a
// reason before its words began. Any other body it returns as it is.
func (l *Link) Readable(body string) string {
	if !pageStart.MatchString(body) {
		return body
	}
	// Secrets are hidden at each step, since the next could change one beyond recognition.
	hide := l.Credentials().hider.Replace
	text := html.UnescapeString(markup.ReplaceAllString(hide(body), " "))
	return strings.Join(strings.Fields(hide(text)), " ")
}
