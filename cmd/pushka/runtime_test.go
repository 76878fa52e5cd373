package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestTheSidecarIsExecutedAgainOnlyAsItselfAndUnderItsName(t *testing.T) {
	executable, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	link := filepath.Join(t.TempDir(), "pushka")
	if err := os.Symlink(executable, link); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", filepath.Dir(link))
	for _, name := range []string{link, "pushka"} {
		if got, ok := startedAs(name); !ok || got != link {
			t.Errorf("%s gives %q, %t; want %s", name, got, ok, link)
		}
	}
	for _, name := range []string{"/bin/sh", "missing"} {
		if got, ok := startedAs(name); ok {
			t.Errorf("%s gives %s, which is not the running executable", name, got)
		}
	}
}
