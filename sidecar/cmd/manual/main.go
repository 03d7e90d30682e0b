// Manual writes stepwatt's man pages and shell completions under a directory that stands for /usr/share.
package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"

	"github.com/spf13/cobra/doc"

	"github.com/stepwatt/stepwatt/sidecar/internal/cli"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: manual DIR")
	}
	var failure error
	in := func(dir string) string {
		dir = filepath.Join(os.Args[1], dir)
		failure = errors.Join(failure, os.MkdirAll(dir, 0o755))
		return dir
	}
	root := cli.Root()
	root.DisableAutoGenTag = true
	if err := errors.Join(
		doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "stepwatt", Manual: "stepwatt"}, in("man/man1")),
		root.GenBashCompletionFileV2(in("bash-completion/completions")+"/stepwatt", true),
		root.GenZshCompletionFile(in("zsh/site-functions")+"/_stepwatt"),
		root.GenFishCompletionFile(in("fish/vendor_completions.d")+"/stepwatt.fish", true),
	); err != nil || failure != nil {
		log.Fatal(errors.Join(failure, err))
	}
}
