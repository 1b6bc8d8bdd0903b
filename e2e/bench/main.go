// Command bench measures the gate beside its peers, and prints medians and ratios. It judges nothing.
package main

import (
	"flag"
	"fmt"
	"log"
	"net/http"
	"regexp"
	"runtime"
	"slices"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

var rounds = flag.Int("rounds", 7, "how often each side of a row is measured")

func main() {
	only := flag.String("run", "", "a regular expression for the groups to measure: start, store, probes, front, size")
	bare := flag.String("bare", "", "be a bare net/http peer, on this address")
	upstream := flag.String("upstream", "", "with -bare: be a plain ReverseProxy for this address")
	flag.Parse()
	if *bare != "" {
		log.Fatal(http.ListenAndServe(*bare, bareHandler(*upstream)))
	}
	h.Main(func(t h.T) {
		chosen, err := regexp.Compile(*only)
		h.Must(t, err)
		fmt.Printf("%s, %d cores; medians of %d interleaved rounds\n\n", runtime.Version(), runtime.NumCPU(), *rounds)
		fmt.Println("| Measure | Gate | Peer | Ratio | Target |\n|---|---|---|---|---|")
		for _, group := range []struct {
			name    string
			measure func(h.T)
		}{{"start", start}, {"store", store}, {"probes", probes}, {"front", front}, {"size", size}} {
			if chosen.MatchString(group.name) {
				group.measure(t)
			}
		}
	})
}

// medians measures each side in turn, after a round that warms them up, so that all see the same machine.
func medians(rounds int, sides ...func() float64) []float64 {
	samples := make([][]float64, len(sides))
	for round := range rounds + 1 {
		for i := range sides {
			side := (i + round) % len(sides)
			samples[side] = append(samples[side], sides[side]())
		}
	}
	result := make([]float64, len(sides))
	for i, s := range samples {
		result[i] = slices.Sorted(slices.Values(s[1:]))[rounds/2]
	}
	return result
}

// row prints the gate's figure beside a peer's. format holds the unit.
func row(measure, format string, gate float64, peerName string, peer float64, target string) {
	fmt.Printf("| %s | "+format+" | %s: "+format+" | %.2f | %s |\n", measure, gate, peerName, peer, gate/peer, target)
}

// quiet keeps the registry's log from being what is measured.
const quiet = "log: {level: error, accesslog: {disabled: true}}"
