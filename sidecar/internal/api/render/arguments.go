package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// commandsCompared is how many of a job's different commands are looked at.
const commandsCompared = 8

// choice is one thing that was chosen for a run, such as an option with its value. Runs are compared key by key.
type choice struct{ key, text string }

// differing gives, for each run, the texts of its choices that not all of the runs share.
func differing(runs []Run, choicesOf func(Run) []choice) [][]string {
	all := make([][]choice, len(runs))
	sharedBy := map[choice]int{}
	for i, r := range runs {
		all[i] = choicesOf(r)
		for _, c := range all[i] {
			sharedBy[c]++
		}
	}
	texts := make([][]string, len(runs))
	for i, choices := range all {
		texts[i] = []string{}
		for _, c := range choices {
			if sharedBy[c] < len(runs) {
				texts[i] = append(texts[i], c.text)
			}
		}
	}
	return texts
}

// commands are the run's own and those of its sruns, since a sweep's script often chooses their arguments.
func (r Run) commands() (commands [][]string) {
	seen := map[string]bool{}
	for _, step := range slices.Concat([]Run{r}, r.Steps) {
		words := step.ran().Command
		if len(words) > 0 && step.main().first().Step == "batch" {
			words = slices.Concat([]string{"(batch script)"}, words[1:])
		}
		key := strings.Join(words, "\x00")
		if len(words) > 0 && !seen[key] && len(commands) < commandsCompared {
			seen[key] = true
			commands = append(commands, words)
		}
	}
	return commands
}

func (r Run) arguments() (choices []choice) {
	for i, words := range r.commands() {
		for _, c := range argumentsOf(words) {
			choices = append(choices, choice{fmt.Sprint(i, " ", c.key), c.text})
		}
	}
	return choices
}

// argumentsOf knows options by their names, so that their order does not matter, and other words by their places. A
// word with spaces in it, such as a shell's script, is split too.
func argumentsOf(command []string) (choices []choice) {
	words := strings.Fields(strings.Join(command, " "))
	counts := map[string]int{}
	for i := 0; i < len(words); i++ {
		text := words[i]
		name, _, hasValue := strings.Cut(text, "=")
		switch {
		case hasValue:
		case !isOption(text):
			name = ""
		case i+1 < len(words) && !isOption(words[i+1]):
			i++
			text += " " + words[i]
		}
		counts[name]++
		choices = append(choices, choice{fmt.Sprint(name, " ", counts[name]), text})
	}
	return choices
}

func isOption(word string) bool {
	_, err := strconv.ParseFloat(word, 64)
	return strings.HasPrefix(word, "-") && err != nil
}

// setBySlurm are the variables that only say which GPUs a run happened to get.
var setBySlurm = []string{"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"}

// variables are the run's own and its steps'. Where those differ, the last step's value holds.
func (r Run) variables() (choices []choice) {
	env := map[string]string{}
	for _, step := range slices.Concat([]Run{r}, r.Steps) {
		maps.Copy(env, step.ran().Environment)
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if !slices.Contains(setBySlurm, name) {
			choices = append(choices, choice{name, name + "=" + env[name]})
		}
	}
	return choices
}

// argumentDifference has only the arguments in which two runs differ. It reports whether there are any.
func argumentDifference(a, b Run) (Difference, bool) {
	texts := differing([]Run{a, b}, Run.arguments)
	spell := func(arguments []string) string { return cmp.Or(strings.Join(arguments, " "), "-") }
	return Difference{What: ArgumentsLabel, A: spell(texts[0]), B: spell(texts[1])}, len(texts[0])+len(texts[1]) > 0
}
