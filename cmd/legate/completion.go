package main

import (
	"io"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// completionScripts ask the binary itself at each press of Tab, so they never go
// out of date. Where it offers nothing, the shell offers files.
var completionScripts = map[string]string{
	"bash": `_legate() {
  local IFS=$'\n'
  COMPREPLY=($(legate complete-words -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null))
}
complete -o default -F _legate legate
`,
	"zsh": `_legate() {
  local -a offers
  offers=(${(f)"$(legate complete-words -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#offers )); then compadd -a offers; else _files; fi
}
compdef _legate legate
`,
	"fish": `function __legate_offers
    set -l words (commandline -opc)
    set -e words[1]
    set -l current (commandline -ct)
    legate complete-words -- $words "$current" 2>/dev/null
end
complete -c legate -n 'count (__legate_offers) >/dev/null' -f -a '(__legate_offers)'
`,
}

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (c *completionCmd) Run(e *env) error {
	_, err := io.WriteString(e.stdout, completionScripts[c.Shell])
	return err
}

// completeWordsCmd prints what the last of the words may become.
type completeWordsCmd struct {
	Words []string `arg:""`
}

func (c *completeWordsCmd) Run(e *env, parsed *kong.Context) error {
	last := len(c.Words) - 1
	for _, offer := range offers(parsed.Model.Node, c.Words[:last], c.Words[last]) {
		if strings.HasPrefix(offer, c.Words[last]) {
			e.printf("%s", offer)
		}
	}
	return nil
}

func offers(node *kong.Node, typed []string, current string) []string {
	var awaited *kong.Flag // whose value comes next
	for _, word := range typed {
		if awaited != nil {
			awaited = nil
			continue
		}
		for _, flag := range slices.Concat(node.AllFlags(true)...) {
			if word == "--"+flag.Name && !flag.IsBool() {
				awaited = flag
			}
		}
		if i := slices.IndexFunc(node.Children, func(child *kong.Node) bool { return child.Name == word }); i >= 0 {
			node = node.Children[i]
		}
	}
	var words []string
	switch {
	case awaited != nil:
		words = awaited.EnumSlice()
	case strings.HasPrefix(current, "-"):
		for _, flag := range slices.Concat(node.AllFlags(true)...) {
			words = append(words, "--"+flag.Name)
		}
	case len(node.Positional) > 0:
		words = node.Positional[0].EnumSlice()
	default:
		for _, child := range node.Children {
			if !child.Hidden {
				words = append(words, child.Name)
			}
		}
	}
	return slices.DeleteFunc(words, func(word string) bool { return word == "" })
}
