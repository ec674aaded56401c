package config

import (
	"bytes"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/legate/legate/internal/fault"
)

var (
	locatingKeys = []string{"database", "key_file", "env_file"}
	keyLine      = regexp.MustCompile(`^([ \t]*)["']?(\w+)["']?\s*:`)
)

// Salvage reads, from a file that Load refuses, only where the data and the keys
// are. The result serves to reach them in an emergency, and must never be applied.
func Salvage(file string) (*Config, error) {
	text, err := ReadText(file)
	if err != nil {
		return nil, fault.Invalid.Errorf("read the configuration: %v", err)
	}
	root, err := document(text)
	if err != nil || root != nil && root.Kind != yaml.MappingNode {
		if root, err = document(locatingLines(text)); err != nil {
			return nil, syntaxError(file, text, err)
		}
	}
	c := newConfig(file, Options{})
	if root != nil {
		pairs := slices.Collect(slices.Chunk(root.Content, 2))
		root.Content = slices.Concat(slices.DeleteFunc(pairs, func(pair []*yaml.Node) bool { return !slices.Contains(locatingKeys, pair[0].Value) })...)
	}
	return c.finish(root)
}

// locatingLines keeps the lines of those keys that are indented as the file's first
// key is. It blanks the others, so that each keeps its number.
func locatingLines(text []byte) []byte {
	var kept, margin []byte
	for line := range bytes.Lines(text) {
		parts := keyLine.FindSubmatch(line)
		if parts != nil && margin == nil {
			margin = parts[1]
		}
		if parts != nil && bytes.Equal(parts[1], margin) && slices.Contains(locatingKeys, string(parts[2])) {
			kept = append(kept, bytes.TrimSuffix(bytes.TrimSpace(line), []byte(","))...)
		}
		kept = append(kept, '\n')
	}
	return kept
}
