// Command registry-gate is a readiness gate for container registries.
package main

import "os"

func main() {
	os.Exit(run(os.Args[1:]))
}
