package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
)

const aptSources = `
deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian bookworm main
deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian-security bookworm-security main
`

// aptConfig keeps the host's proxy settings, but not its sources, state, pins or hooks.
const aptConfig = `
#clear APT::Architectures;
#clear APT::Update;
#clear Acquire::IndexTargets::deb::DEP-11;
APT::Architecture "%[1]s";
APT::Architectures { "%[1]s"; };
APT::Default-Release "";
APT::Install-Recommends "false";
APT::Sandbox::User "root";
APT::Update::Error-Mode "any";
Acquire::Languages "none";
Acquire::Retries "3";
Debug::NoLocking "true";
Dir::Cache "%[2]s";
Dir::State "%[2]s";
Dir::State::status "/dev/null";
Dir::Etc::SourceList "%[2]s/sources.list";
Dir::Etc::SourceParts "/dev/null";
Dir::Etc::Preferences "/dev/null";
Dir::Etc::PreferencesParts "%[2]s/preferences.d";
`

var dependsOnKernel = regexp.MustCompile(`Depends: linux-image-(\S+)`)

// apt reads Debian 12's signed archive for one architecture, whatever the host runs. It needs no root.
type apt struct{ dir string }

func newApt(ctx context.Context, dir, arch string) (apt, error) {
	a := apt{dir}
	err := errors.Join(
		os.MkdirAll(filepath.Join(dir, "lists", "partial"), 0o755),
		os.MkdirAll(filepath.Join(dir, "archives", "partial"), 0o755),
		os.Mkdir(filepath.Join(dir, "preferences.d"), 0o755),
		os.WriteFile(filepath.Join(dir, "sources.list"), []byte(aptSources), 0o644),
		os.WriteFile(filepath.Join(dir, "apt.conf"), fmt.Appendf(nil, aptConfig, arch, dir), 0o644),
	)
	if err == nil {
		_, err = a.run(ctx, "apt-get", "update")
	}
	return a, err
}

func (a apt) run(ctx context.Context, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, append([]string{"-c", filepath.Join(a.dir, "apt.conf")}, args...)...)
	cmd.Dir, cmd.Env = a.dir, append(os.Environ(), "LC_ALL=C")
	return output(cmd)
}

// unpackKernel unpacks the kernel that a metapackage stands for, and returns its release.
func (a apt) unpackKernel(ctx context.Context, metapackage, into string) (string, error) {
	depends, err := a.run(ctx, "apt-cache", "depends", metapackage)
	if err != nil {
		return "", err
	}
	match := dependsOnKernel.FindStringSubmatch(depends)
	if match == nil {
		return "", fmt.Errorf("%s depends on no kernel", metapackage)
	}
	if _, err := a.run(ctx, "apt-get", "download", "linux-image-"+match[1]); err != nil {
		return "", err
	}
	return match[1], unpackDebs(ctx, a.dir, into)
}

// unpackPrograms unpacks packages and all that they depend on.
func (a apt) unpackPrograms(ctx context.Context, packages []string, into string) error {
	if _, err := a.run(ctx, "apt-get", append([]string{"install", "--download-only", "--yes"}, packages...)...); err != nil {
		return err
	}
	return unpackDebs(ctx, filepath.Join(a.dir, "archives"), into)
}

func unpackDebs(ctx context.Context, from, into string) error {
	debs, err := fs.Glob(os.DirFS(from), "*.deb")
	if err != nil {
		return err
	}
	for _, deb := range debs {
		if _, err := output(exec.CommandContext(ctx, "dpkg-deb", "--extract", filepath.Join(from, deb), into)); err != nil {
			return err
		}
	}
	return nil
}
