#!/usr/bin/env bash
# Build a current Pulumi CLI from its Go module into .tools/current-pulumi/bin.
source "$(dirname "$0")/common.sh"

version=v3.280.0
folder=$tools/current-pulumi

[[ -x $folder/bin/pulumi && $("$folder/bin/pulumi" version) == "$version" ]] && exit
have go || die "building the current Pulumi CLI needs Go"

say "Building Pulumi $version, which takes many minutes"
mkdir -p "$folder/module"
cd "$folder/module"
# `go install` refuses a module that has replace directives, but ignores those of a dependency.
# The `go` line prunes the module graph, in which some test modules name versions that do not exist.
cat >go.mod <<EOF
module wrapper

go 1.25

require (
	github.com/pulumi/pulumi/pkg/v3 $version
	github.com/pulumi/pulumi/sdk/v3 $version
)
EOF
CGO_ENABLED=0 nice -n 19 timeout 25m go build -mod=mod -buildvcs=false -gcflags='all=-N -l -dwarf=false' \
    -ldflags "-s -w -X github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=$version" \
    -o "$folder/bin/pulumi" github.com/pulumi/pulumi/pkg/v3/cmd/pulumi
