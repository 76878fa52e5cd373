package httptarget

import (
	"context"
	"errors"
	"fmt"

	"github.com/valyala/fasthttp"

	"github.com/pushka-sidecar/pushka/dispatcher/transport/internal/link"
	"github.com/pushka-sidecar/pushka/internal/config"
)

// pageFix is the advice for a 2xx that is an HTML document. Single-page apps and login pages give one for any
// path, so it does not show that a handler saw the record.
func (c *client) pageFix() string {
	return "an HTML page is not an ack, since a catch-all route or a login page answers that way: check that " +
		c.link.Name + " is the handler's own URL, and have the handler answer with no page"
}

// FindCatchAll returns an error if a web page is served where sub's records would go. It sends no record, so in
// single mode it cannot be certain: a page may answer GET where a handler takes POST.
func FindCatchAll(ctx context.Context, sub *config.Subscription) (certain bool, err error) {
	c, err := newClient(sub)
	if err != nil {
		return true, err
	}
	defer c.pool.close()
	givesPage := func(x *exchange) bool {
		defer x.release()
		return c.aside(ctx, x) == "" && link.IsPage(x.answer)
	}
	switch {
	case !givesPage(c.begin(fasthttp.MethodGet, c.link.Path)):
		return false, nil
	case sub.Target.Mode != config.ModeBatch:
		return false, fmt.Errorf("a GET is answered with an HTML page, and if a POST is too, nothing will be delivered; %s", c.pageFix())
	case givesPage(newBatcher(c).encode(nil)):
		return true, errors.New("an empty batch is answered with an HTML page; " + c.pageFix())
	}
	return false, nil
}
