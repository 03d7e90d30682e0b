// Stepwatt is both the sidecar that meters a node's GPUs and its client.
package main

import (
	"os"

	"github.com/stepwatt/stepwatt/sidecar/internal/cli"
)

func main() { os.Exit(cli.Run(os.Args[1:], os.Stdout, os.Stderr)) }
