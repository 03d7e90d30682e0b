package snapshot

import (
	"regexp"
	"strings"
)

const (
	hidden = "[hidden]"
	// A whole word at the end of another counts, as in APIKEY, but not one that goes on, as in max_tokens.
	secretWord = `(?:token|key|secret|passw(?:or)?d|passphrase|credentials?|authorization|jwt|cookie|(?:\b|_)(?:pass|pwd|auth|pat))`
	secret     = `(?i:[\w.-]*` + secretWord + `(?:[_.-][\w.-]*|\d*))`
)

var (
	secretName = regexp.MustCompile(`^` + secret + `$`)
	// An argument can be a whole shell command or header, so secrets are looked for inside each.
	secretValue = regexp.MustCompile(`((?:^|[^\w.-])(?:-` + secret + `\s+|` + secret + `["']?\s*[=:]\s*)(?i:bearer\s+|basic\s+)?)(?:"[^"]*"|'[^']*'|[^\s&;]+)`)
	login       = regexp.MustCompile(`(://)[^/\s]+@`)
)

func withoutLogin(text string) string { return login.ReplaceAllString(text, "${1}"+hidden+"@") }

// redact hides what follows an option or a variable that is named like a secret.
func redact(command []string) []string {
	var safe []string
	for i, arg := range command {
		if i > 0 && strings.HasPrefix(command[i-1], "-") && !strings.HasPrefix(arg, "--") && secretName.MatchString(command[i-1]) {
			arg = hidden
		}
		safe = append(safe, secretValue.ReplaceAllString(withoutLogin(arg), "${1}"+hidden))
	}
	return safe
}
