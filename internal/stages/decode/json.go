package decode

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/pushka-sidecar/pushka/internal/rawjson"
)

// checkJSON accepts exactly one JSON value. It must be strict, since a batch embeds the bytes as they are.
func checkJSON(data []byte) error {
	err := rawjson.Check(data, maxDepth)
	switch {
	case err == nil:
	case errors.Is(err, rawjson.ErrTooDeep):
		return errTooDeep
	case errors.Is(err, rawjson.ErrSyntax):
		return notJSON(data)
	}
	return err
}

func notJSON(data []byte) error {
	if len(data) > headerSize && data[0] == magicByte {
		return errors.New("it is not JSON, and begins like a record for the schema_registry decoder")
	}
	var syntax *json.SyntaxError
	if errors.As(json.Unmarshal(data, new(json.RawMessage)), &syntax) {
		return fmt.Errorf("it is not JSON: %w, at byte %d", syntax, syntax.Offset)
	}
	return rawjson.ErrSyntax
}
