package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// release is set by the linker in release builds.
var release string

// version returns the release, or else what the Go tool recorded of the module.
func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

type versionCmd struct{}

func (versionCmd) Run() error {
	_, librdkafka := kafka.LibraryVersion()
	_, err := fmt.Printf("pushka %s (%s, librdkafka %s, %s/%s)\n", version(), runtime.Version(), librdkafka, runtime.GOOS, runtime.GOARCH)
	return err
}
