package main

import (
	"cmp"
	"runtime"
	"runtime/debug"
)

type opsCommands struct {
	Version versionCmd `cmd:"" help:"Print the version."`
}

// release is set by the linker in a release build.
var release string

func version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok || info.Main.Version == "(devel)" {
		return cmp.Or(release, "devel")
	}
	return cmp.Or(release, info.Main.Version, "devel")
}

type versionCmd struct{}

func (versionCmd) Run(e *env) error {
	e.printf("legate %s (%s, %s/%s)", version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return nil
}
