#!/usr/bin/env bash
# Build a current Pulumi CLI from its Go module, and print its path.
# The build is slow, so it is kept in the user's cache, where every checkout finds it.
source "$(dirname "$0")/common.sh"

version=v3.280.0
folder=${XDG_CACHE_HOME:-$HOME/.cache}/okd-infra/pulumi-$version

echo "$folder/bin/pulumi"
[[ -x $folder/bin/pulumi && $("$folder/bin/pulumi" version) == "$version" ]] && exit

# Debian 12's own is too old, and so is any before 1.25.
if ! { have go && (($(go env GOVERSION | cut -d. -f2 | tr -dc 0-9) >= 25)); }; then
    conda_forge "$folder/go" go-nocgo
    PATH=$folder/go/bin:$PATH
fi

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
