package main

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/pushka-sidecar/pushka/internal/render"
)

// readWord reads a flag of type "word": one of a few words, in capitals or not.
func readWord(ctx *kong.DecodeContext, target reflect.Value) error {
	var text string
	err := ctx.Scan.PopValueInto("word", &text)
	target.SetString(strings.ToLower(text))
	return err
}

// readDuration reads a duration as the configuration file does.
func readDuration(ctx *kong.DecodeContext, target reflect.Value) error {
	var text string
	if err := ctx.Scan.PopValueInto("duration", &text); err != nil {
		return err
	}
	d, ok := render.ParseDuration(text)
	if !ok {
		return fmt.Errorf("%q is not a duration; write a number and a unit, such as 30s", text)
	}
	target.SetInt(int64(d))
	return nil
}
