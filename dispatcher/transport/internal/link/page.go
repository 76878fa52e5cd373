package link

import (
	"html"
	"regexp"
	"strings"
)

var (
	pageStart = regexp.MustCompile(`(?i)^<(!doctype html|html)`)
	// markup is a tag, or an element that a browser does not show. A page may be cut short within either.
	markup = regexp.MustCompile(`(?is)<(title|style|script)\b.*?(</(title|style|script)>|$)|<[^>]*>?`)
)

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
