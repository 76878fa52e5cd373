package holds

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"strings"

	"github.com/pushka-sidecar/pushka/internal/record"
)

// Order is what an operator asks of a hold's owner. It names the state that it applies to, so following it twice
// does no more than following it once.
type Order struct {
	Hold record.HoldID
	// DiscardBelow, unless zero, gives up the letters below this source offset.
	DiscardBelow int64
	// Tries otherwise asks for a try, if the hold's count is still this.
	Tries uint32
}

const (
	// ordersPrefix is stored data: change the format only by adding a version.
	ordersPrefix = "pushka-orders1:"
	// MostOrders fit the metadata of one commit.
	MostOrders = 150
)

// EncodeOrders writes each order as the hold's id in eight bytes, and a varint: twice Tries, or twice DiscardBelow and one.
func EncodeOrders(orders []Order) string {
	var b []byte
	for _, o := range orders {
		n := uint64(o.Tries) << 1
		if o.DiscardBelow > 0 {
			n = uint64(o.DiscardBelow)<<1 | 1
		}
		b = binary.AppendUvarint(binary.BigEndian.AppendUint64(b, uint64(o.Hold)), n)
	}
	return ordersPrefix + base64.RawURLEncoding.EncodeToString(b)
}

// DecodeOrders returns none unless all of the text can be read.
func DecodeOrders(text string) (orders []Order) {
	text, ok := strings.CutPrefix(text, ordersPrefix)
	b, err := base64.RawURLEncoding.DecodeString(text)
	if !ok || err != nil {
		return nil
	}
	for len(b) > 0 {
		n, size := binary.Uvarint(b[min(8, len(b)):])
		if size <= 0 || n == 1 || n&1 == 0 && n>>1 > math.MaxUint32 {
			return nil
		}
		o := Order{Hold: record.HoldID(binary.BigEndian.Uint64(b))}
		if n&1 == 1 {
			o.DiscardBelow = int64(n >> 1) //nolint:gosec // It has 63 bits.
		} else {
			o.Tries = uint32(n >> 1) //nolint:gosec // Checked.
		}
		orders, b = append(orders, o), b[8+size:]
	}
	return orders
}
